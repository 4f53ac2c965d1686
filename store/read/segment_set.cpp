#include "store/read/segment_set.hpp"

#include <algorithm>
#include <array>
#include <system_error>
#include <thread>

#include <waypost/error.hpp>

#include "store/base/interruption.hpp"
#include "store/format/database_reader.hpp"
#include "store/format/file_names.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {
namespace {

constexpr int listings_max = 20;
constexpr std::size_t open_databases_max = 32;

std::vector<std::string> list_record_files(const Path& folder) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [](const std::string& name) {
    return !is_journal(name) && !is_database(name) && !is_bundle_sidecar(name);
  });
  return names;
}

/// Lists the folder until two listings agree. One that overlaps a seal can miss both the journal
/// and its database.
std::vector<std::string> settled_listing(const Path& folder) {
  std::vector<std::string> names = list_record_files(folder);
  for (int tries = 0; tries < listings_max; ++tries) {
    if (const auto before = std::exchange(names, list_record_files(folder)); before == names) break;
  }
  return names;
}

}  // namespace

bool lacks_descriptors(const std::exception& error) {
  const std::string_view message = error.what();
  return std::ranges::any_of(std::array{EMFILE, ENFILE}, [&](int code) {
    return message.find(": " + std::generic_category().message(code)) != std::string_view::npos;
  });
}

template <typename Open>
auto SegmentSet::with_descriptor(const Open& open) {
  try {
    return open();
  } catch (const Error& error) {
    if (!lacks_descriptors(error)) throw;
    open_.clear();
    return open();
  }
}

SegmentSet::SegmentSet(Path folder) : folder_(std::move(folder)) {
  for (int tries = 1; !try_load(settled_listing(folder_), tries == listings_max); ++tries) {
    close_files();
    std::this_thread::sleep_for(std::chrono::milliseconds(10 * (tries - 1)));
  }
}

SegmentSet::~SegmentSet() = default;

void SegmentSet::close_files() {
  open_.clear();
  if (newer_) newer_->close_files();
}

bool SegmentSet::try_load(const std::vector<std::string>& names, bool is_last_try) {
  // What an earlier try read is kept: a sealed database never changes, and a long load would
  // otherwise never outrun a busy writer.
  std::erase_if(segment_files_, [&](const SegmentFile& source) {
    return is_journal(source.name) || !std::ranges::binary_search(names, source.name);
  });
  std::set<std::string> loaded;
  for (const SegmentFile& source : segment_files_) loaded.insert(source.name);
  for (const std::string& name : names) {
    if (loaded.contains(name)) continue;
    Segment segment;
    bool is_unreadable = false;
    try {
      if (is_bundle_sidecar(name)) {
        sidecar_.add(with_descriptor([&] { return read_bundle_sidecar(folder_ / name); }));
        continue;
      }
      segment = is_journal(name) ? with_descriptor([&] { return read_journal(folder_ / name); })
                                 : reader_for(name).read_index();
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::newer_format || lacks_descriptors(error)) throw;
      if (error.kind() == ErrorKind::not_found && !is_last_try) return false;
      segment.damage.emplace_back(error.what());
      is_unreadable = error.kind() != ErrorKind::damaged;
    }
    segment_files_.push_back({name, std::move(segment), is_unreadable});
  }
  return true;
}

DatabaseReader& SegmentSet::reader_for(const std::string& name) {
  if (const auto found = open_.find(name); found != open_.end()) return *found->second;
  if (open_.size() == open_databases_max) open_.erase(std::prev(open_.end()));
  auto reader = with_descriptor([&] { return std::make_unique<DatabaseReader>(folder_ / name); });
  return *open_.emplace(name, std::move(reader)).first->second;
}

std::string_view SegmentSet::column_bytes(const SegmentFile& source, const Frame& frame,
                                          std::size_t column) {
  throw_if_interrupted();
  const auto offset = static_cast<std::int64_t>(column);
  return blob(source, frame.first_blob + offset, [&](const Segment& other) -> std::int64_t {
    const auto same = std::ranges::find_if(other.frames, [&](const Frame& one) {
      return one.record_range == frame.record_range && one.count == frame.count &&
             one.attempt == frame.attempt;
    });
    return same == other.frames.end() ? 0 : same->first_blob + offset;
  });
}

std::string_view SegmentSet::data(const SegmentFile& source, const Event& event) {
  if (event.blob == 0) return {};
  return blob(source, event.blob, [&](const Segment& other) -> std::int64_t {
    const auto same = std::ranges::find_if(other.events, [&](const Event& one) {
      return one.number == event.number && one.attempt == event.attempt;
    });
    return same == other.events.end() ? 0 : same->blob;
  });
}

std::optional<ChunkStats> SegmentSet::chunk_stats(const SegmentFile& source, const Frame& frame,
                                                  std::size_t name_index) {
  if (!is_database(source.name)) return frame.chunk_stats.at(name_index);
  try {
    return reader_for(source.name).chunk_stats(frame, name_index);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string_view SegmentSet::blob(const SegmentFile& source, std::int64_t id,
                                  const std::function<std::int64_t(const Segment&)>& locate) {
  for (int tries = 1;; ++tries) {
    try {
      if (tries == 1) return blob_or_not_found(source, id);
      if (!newer_ || tries > 2) newer_ = std::make_unique<SegmentSet>(folder_);
      for (const SegmentFile& successor : newer_->segment_files_) {
        const std::int64_t moved = locate(successor.segment);
        if (moved != 0) return newer_->blob_or_not_found(successor, moved);
      }
      throw Error(ErrorKind::not_found, (folder_ / source.name).native() + " is gone");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found || tries == listings_max) throw;
    }
  }
}

std::string_view SegmentSet::blob_or_not_found(const SegmentFile& source, std::int64_t id) {
  if (!is_database(source.name)) return source.segment.blob(id);
  try {
    return reader_for(source.name).blob(id);
  } catch (const Error&) {
    // On a network filesystem, even an open file is gone when another host removes it.
    if (std::ranges::binary_search(list_folder(folder_), source.name)) throw;
    throw Error(ErrorKind::not_found, (folder_ / source.name).native() + " was merged away");
  }
}

}  // namespace waypost::store
