#include "store/read/segment_set.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <thread>

#include <waypost/error.hpp>

#include "store/base/interruption.hpp"
#include "store/format/database_reader.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {
namespace {

constexpr int listings_max = 20;

/// An uploader reads 16 experiments at once, and these may take half of its descriptors.
std::size_t open_databases_max() {
  rlimit limit{};
  return ::getrlimit(RLIMIT_NOFILE, &limit) == 0 ? std::clamp<rlim_t>(limit.rlim_cur / 32, 2, 32)
                                                 : 2;
}

/// Stands in `Event::blob` for data that must be looked up by its record, because the event was
/// found in a file that has replaced its own.
constexpr std::int64_t moved_blob = -1;

/// The names of a folder's record files. They share one buffer, since there may be 100,000.
struct RecordFiles {
  explicit RecordFiles(const Path& folder) {
    for_each_name(folder, [&](std::string_view name) {
      if (is_journal(name) || is_database(name) || is_bundle_sidecar(name))
        text.append(name).push_back('/');
    });
  }

  [[nodiscard]] std::vector<std::string_view> names() const {
    std::vector<std::string_view> all;
    for (std::string_view rest = text; !rest.empty();)
      rest.remove_prefix(all.emplace_back(rest.substr(0, rest.find('/'))).size() + 1);
    return all;
  }

  std::string text;
};

bool is_merged(std::string_view name) {
  return is_database(name) && !parse_attempt_id(owner_of(name));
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

SegmentSet::SegmentSet(Path folder, Values values) : folder_(std::move(folder)), values_(values) {}

SegmentSet::~SegmentSet() = default;

void SegmentSet::close_files() {
  open_.clear();
  if (newer_) newer_->close_files();
}

void SegmentSet::refresh(const std::optional<RankSample>& sample) {
  close_files();
  newer_.reset();
  const bool is_same_sample = std::exchange(sample_, sample) == sample && !segment_files_.empty();
  if (!is_same_sample && std::exchange(lacks_rows_, false))
    std::erase_if(segment_files_, [](const SegmentFile& one) { return is_merged(one.name); });
  checkpoints_ = list_folder(folder_ / checkpoints_folder);
  for (int tries = 1; !try_load(list_sample(is_same_sample && tries == 1), tries == listings_max);
       ++tries) {
    close_files();
    std::this_thread::sleep_for(std::chrono::milliseconds(10 * (tries - 1)));
  }
}

void SegmentSet::forget_events(const RecordRanges& events) {
  for (const auto& [attempt, numbers] : events) forgotten_[attempt].add(numbers);
}

std::vector<std::string> SegmentSet::in_sample(std::vector<std::string_view> names) {
  std::vector<std::string_view> owners;
  owners.reserve(names.size());
  for (const std::string_view name : names) {
    highest_number_ = std::max(highest_number_, leading_number(name));
    owners.push_back(owner_of(name));
  }
  lacks_files_ = false;
  if (sample_) {
    const auto chosen = sample_of(owners, checkpoints_, *sample_);
    lacks_files_ =
        std::erase_if(names, [&](auto name) { return !chosen.contains(owner_of(name)); }) > 0;
  }
  std::ranges::sort(names);
  return {names.begin(), names.end()};
}

// A listing that overlaps a seal can miss both the journal and its database, so the folder is
// listed until two listings agree.
std::vector<std::string> SegmentSet::list_sample(bool may_skip_check) {
  RecordFiles files(folder_);
  std::vector<std::string> names = in_sample(files.names());
  // Listing is most of what a rank of a large job pays. If every journal that it knows is still
  // there, it can have missed only one that was begun and sealed since its last refresh.
  const auto is_listed = [&](const SegmentFile& known) {
    return !is_journal(known.name) || std::ranges::binary_search(names, known.name);
  };
  if (lacks_files_ && may_skip_check && std::ranges::all_of(segment_files_, is_listed))
    return names;
  for (int tries = 0; tries < listings_max; ++tries) {
    const RecordFiles before = std::exchange(files, RecordFiles(folder_));
    if (before.text == files.text) break;
    if (const auto earlier = std::exchange(names, in_sample(files.names())); earlier == names)
      break;
  }
  return names;
}

void SegmentSet::load(SegmentFile& source) {
  if (is_journal(source.name)) {
    if (!source.journal)
      source.journal = std::make_unique<JournalReader>(folder_ / source.name, values_);
    with_descriptor([&] { source.journal->read_into(source.segment); });
  } else if (is_bundle_sidecar(source.name)) {
    sidecar_.add(with_descriptor([&] { return read_bundle_sidecar(folder_ / source.name); }));
  } else if (source.segment.coverage.empty()) {  // A sealed database is read once.
    const ChooseAttempts choose = [&](const std::vector<std::string_view>& ids) {
      auto chosen = sample_of(ids, checkpoints_, sample_.value_or(RankSample()));
      lacks_rows_ |= !std::ranges::all_of(ids, [&](auto id) { return chosen.contains(id); });
      return chosen;
    };
    source.segment =
        reader_for(source.name).read_index(sample_ && is_merged(source.name) ? choose : nullptr);
    // Fresh memory for each connection costs more than to open the few again whose blobs are read.
    if (open_.size() > 2) open_.erase(source.name);
  }
  if (forgotten_.empty()) return;
  std::erase_if(source.segment.events, [&](const Event& event) {
    return numbers_of(forgotten_, event.attempt).contains(event.number);
  });
}

bool SegmentSet::try_load(const std::vector<std::string>& names, bool is_last_try) {
  // What an earlier try read is kept, or a long load would never outrun a busy writer.
  std::vector<SegmentFile> earlier = std::exchange(segment_files_, {});
  segment_files_.reserve(names.size());
  for (auto known = earlier.begin(); const std::string& name : names) {
    while (known != earlier.end() && known->name < name) ++known;
    const bool is_known = known != earlier.end() && known->name == name;
    segment_files_.push_back(is_known ? std::move(*known++) : SegmentFile{name});
  }
  earlier.clear();
  sidecar_ = {};
  for (SegmentFile& source : segment_files_) {
    try {
      // A disk may heal, and a sound copy may replace a damaged one.
      if (!source.journal && !source.segment.damage.empty()) source = {source.name};
      load(source);
    } catch (const Error& error) {
      source = {source.name};
      if (error.kind() == ErrorKind::newer_format || lacks_descriptors(error)) throw;
      if (error.kind() == ErrorKind::not_found && !is_last_try) return false;
      source.segment.damage.emplace_back(error.what());
      source.is_unreadable = error.kind() != ErrorKind::damaged;
    }
  }
  std::erase_if(segment_files_, [](const SegmentFile& source) {
    return is_bundle_sidecar(source.name) && source.segment.damage.empty();
  });
  return true;
}

DatabaseReader& SegmentSet::reader_for(const std::string& name) {
  if (const auto found = open_.find(name); found != open_.end()) return *found->second;
  if (open_.size() >= open_databases_max()) open_.erase(std::prev(open_.end()));
  auto reader = with_descriptor([&] { return std::make_unique<DatabaseReader>(folder_ / name); });
  return *open_.emplace(name, std::move(reader)).first->second;
}

template <typename Read, typename FindIn>
auto SegmentSet::read_or_follow(const SegmentFile& source, const Read& read,
                                const FindIn& find_in) {
  throw_if_interrupted();
  for (int tries = 1;; ++tries) {
    try {
      if (tries == 1) return read();
      const bool is_new = !newer_;
      if (is_new) newer_ = std::make_unique<SegmentSet>(folder_);
      if (is_new || tries > 2) newer_->refresh({});
      if (auto found = find_in(*newer_)) return std::move(*found);
      throw Error(ErrorKind::not_found, (folder_ / source.name).native() + " is gone");
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found || tries == listings_max) throw;
    }
  }
}

template <typename Use>
void SegmentSet::for_each_event_in(const std::string& attempt, Range records, const Use& use) {
  for (const SegmentFile& source : segment_files_) {
    if (!numbers_of(source.segment.coverage, attempt).intersects(records)) continue;
    const auto offer = [&](const Event& event) {
      if (event.number >= records.first && event.number <= records.last && event.attempt == attempt)
        use(source, event);
    };
    std::ranges::for_each(source.segment.events, offer);
    for (const EventBlock& block : source.segment.blocks) {
      if (block.attempt == attempt && block.record_range.first <= records.last &&
          block.record_range.last >= records.first) {
        std::ranges::for_each(unpack(source, block), offer);
      }
    }
  }
}

std::pair<std::string_view, std::size_t> SegmentSet::find_column(const SegmentFile& source,
                                                                 const Frame& frame,
                                                                 std::size_t column) {
  const auto column_of = [&](SegmentSet& set, const SegmentFile& file, const Frame& one) {
    return std::pair(
        set.blob_or_not_found(file, one.first_blob + static_cast<std::int64_t>(column)), one.count);
  };
  const auto is_whole_in = [&](const SegmentFile& file) {
    return numbers_of(file.segment.coverage, frame.attempt).contains(frame.record_range);
  };
  const auto find_in = [&](SegmentSet& newer) {
    for (const SegmentFile& other : newer.segment_files_) {
      for (const Frame& one : other.segment.frames) {
        if (one.record_range.first != frame.record_range.first || one.attempt != frame.attempt ||
            one.schema != frame.schema)
          continue;
        // A frame of a copy that was made in mid-run is the start of a longer one.
        if ((one.count == frame.count && one.record_range == frame.record_range) ||
            (one.count > frame.count && is_whole_in(source) && is_whole_in(other)))
          return std::optional(column_of(newer, other, one));
      }
    }
    return std::optional<std::pair<std::string_view, std::size_t>>();
  };
  return read_or_follow(source, [&] { return column_of(*this, source, frame); }, find_in);
}

std::string SegmentSet::data(const SegmentFile& source, const Event& event) {
  if (event.blob == 0) return event.data;
  const auto read = [&] {
    if (event.blob == moved_blob) throw Error(ErrorKind::not_found, "the event has moved");
    return std::string(blob_or_not_found(source, event.blob));
  };
  return read_or_follow(source, read, [&](SegmentSet& newer) {
    std::optional<std::string> found;
    newer.for_each_event_in(
        event.attempt, {event.number, event.number},
        [&](const SegmentFile& other, const Event& same) { found = newer.data(other, same); });
    return found;
  });
}

std::vector<Event> SegmentSet::unpack(const SegmentFile& source, const EventBlock& block) {
  const auto read = [&] {
    return unpack_events(block, block.blob == 0 ? std::string_view(block.bytes)
                                                : blob_or_not_found(source, block.blob));
  };
  // A merge packs the events anew, so they are looked up by their numbers.
  return read_or_follow(source, read, [&](SegmentSet& newer) {
    const RangeSet& own = numbers_of(source.segment.coverage, block.attempt);
    std::map<std::uint64_t, Event> by_number;
    newer.for_each_event_in(
        block.attempt, block.record_range, [&](const SegmentFile& /*other*/, const Event& event) {
          if (group_of(parse_event_kind(event.kind)) == block.group && own.contains(event.number))
            by_number.emplace(event.number, event);
        });
    std::optional<std::vector<Event>> found;
    if (by_number.size() < block.count) return found;
    found.emplace();
    for (auto& [number, event] : by_number) {
      if (event.blob != 0) event.blob = moved_blob;
      found->push_back(std::move(event));
    }
    return found;
  });
}

std::optional<ChunkStats> SegmentSet::chunk_stats(const SegmentFile& source, const Frame& frame,
                                                  std::size_t name_index) {
  try {
    if (frame.chunk_stats.empty()) frame.chunk_stats = reader_for(source.name).chunk_stats(frame);
    return frame.chunk_stats.at(name_index);
  } catch (const Error&) {
    return std::nullopt;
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
