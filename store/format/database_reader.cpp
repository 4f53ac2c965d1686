#include "store/format/database_reader.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/json.hpp"
#include "store/base/limits.hpp"
#include "store/format/event_block.hpp"
#include "store/format/file_names.hpp"
#include "store/format/version.hpp"

namespace waypost::store {
namespace {

/// Runs `read`, and adds any damage to `damage` instead of throwing it. Returns whether `read`
/// succeeded.
template <typename Read>
bool tolerate(std::vector<std::string>& damage, Read read) {
  std::string found;
  try {
    read();
    return true;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged && error.kind() != ErrorKind::invalid) throw;
    found = error.what();
  } catch (const Json::exception& error) {
    found = concat("a row of a sealed database is malformed: ", error.what());
  }
  if (damage.size() < damage_reports_max && (damage.empty() || damage.back() != found)) {
    damage.push_back(std::move(found));
  }
  return false;
}

bool matches_its_name(const Path& file) {
  return file.native().ends_with(concat(".", digest_file(file).hash, database_suffix));
}

sqlite::Connection open_checked(const Path& file) {
  auto connection = sqlite::Connection::immutable(file);
  sqlite::Statement pragma(connection, "PRAGMA user_version");
  pragma.run({});
  const auto version = static_cast<std::uint32_t>(std::get<std::int64_t>(pragma.row().at(0)));
  // A flipped bit in the version is damage, and the rows' own checksums still vouch for them.
  if (version > format_version && matches_its_name(file)) check_format_version(version, file);
  return connection;
}

std::uint64_t unsigned_of(CheckedRow& row) { return static_cast<std::uint64_t>(row.integer()); }

Event event_of(CheckedRow row) {
  return {.attempt = std::string(row.bytes()),
          .number = unsigned_of(row),
          .time_ms = row.integer(),
          .kind = std::string(row.bytes()),
          .json = std::string(row.bytes()),
          .blob = row.integer()};
}

EventBlock block_of(CheckedRow row) {
  return {.attempt = std::string(row.bytes()),
          .group = parse_event_group(row.bytes()),
          .count = unsigned_of(row),
          .copies = unsigned_of(row),
          .record_range = {unsigned_of(row), unsigned_of(row)},
          .time_last_ms = row.integer(),
          .blob = row.integer()};
}

/// Parses rows of `frames`. Most frames have the names of the one before, so those are cached.
class FrameParser {
 public:
  Frame operator()(CheckedRow row) {
    Frame frame;
    frame.attempt = row.bytes();
    frame.schema.flags = static_cast<std::uint8_t>(row.integer()) & stored_flags;
    frame.schema.context = row.bytes();
    if (const std::string_view json = row.bytes(); json != names_json_) {
      names_ = parse_stored_json(json).get<std::vector<std::string>>();
      names_json_ = json;
    }
    frame.schema.names = names_;
    frame.count = unsigned_of(row);
    frame.record_range = {unsigned_of(row), unsigned_of(row)};
    frame.step_min = row.integer();
    frame.step_max = row.integer();
    frame.time_last_ms = row.integer();
    frame.first_blob = row.integer();
    if (frame.count == 0 || frame.count > chunk_points_max) {
      throw Error(ErrorKind::damaged, "a frame has an impossible number of points");
    }
    return frame;
  }

 private:
  std::string names_json_;
  std::vector<std::string> names_;
};

RecordRanges coverage_of(std::string_view json) {
  RecordRanges coverage;
  const Json parsed = parse_stored_json(json);
  for (const auto& [attempt, ranges] : parsed.items()) coverage[attempt] = ranges_from_json(ranges);
  return coverage;
}

/// Stands in for a damaged `seal` row.
RecordRanges coverage_of_rows(const Segment& segment) {
  RecordRanges coverage;
  for (const Event& event : segment.events)
    coverage[event.attempt].add({event.number, event.number});
  for (const EventBlock& block : segment.blocks) coverage[block.attempt].add(block.record_range);
  for (const Frame& frame : segment.frames) coverage[frame.attempt].add(frame.record_range);
  return coverage;
}

void keep_chosen(RecordRanges& coverage, const ChooseAttempts& choose) {
  std::vector<std::string_view> ids;
  for (const auto& [id, numbers] : coverage) ids.emplace_back(id);
  std::erase_if(coverage, [chosen = choose(ids)](const auto& entry) {
    return !chosen.contains(entry.first);
  });
}

}  // namespace

DatabaseReader::DatabaseReader(Path file)
    : file_(std::move(file)),
      connection_(open_checked(file_)),
      blobs_(connection_, "blobs", file_) {}

std::int64_t DatabaseReader::guess_row_count(std::string_view table) {
  sqlite::Statement count(connection_, concat("SELECT count(*) FROM ", table));
  count.run({});
  return std::get<std::int64_t>(count.row().at(0));
}

Segment DatabaseReader::read_index(const ChooseAttempts& choose) {
  Segment segment;
  std::int64_t event_rows = 0;
  std::int64_t frame_rows = 0;
  std::int64_t block_rows = 0;
  const bool has_seal = tolerate(segment.damage, [&] {
    TableReader table(connection_, "seal", file_);
    CheckedRow seal = table.get(1);
    segment.coverage = coverage_of(seal.bytes());
    event_rows = seal.integer();
    frame_rows = seal.integer();
    if (seal.has_next()) block_rows = seal.integer();
  });
  if (choose) keep_chosen(segment.coverage, choose);
  const auto is_wanted = [&](const std::string& attempt) {
    return !choose || !has_seal || segment.coverage.contains(attempt);
  };
  const auto read_rows = [&](const std::string& name, std::int64_t rows, const auto& use) {
    if (has_seal && rows == 0) return;
    tolerate(segment.damage, [&] {
      TableReader table(connection_, name, file_);
      if (!has_seal) rows = guess_row_count(name);
      for (std::int64_t id = 1; id <= rows; ++id)
        tolerate(segment.damage, [&] { use(table.get(id)); });
    });
  };
  EventPacker packer;
  read_rows("events", event_rows, [&](CheckedRow row) {
    Event event = event_of(std::move(row));
    if (is_wanted(event.attempt)) packer.add(segment, std::move(event));
  });
  packer.flush(segment);
  read_rows("blocks", block_rows, [&](CheckedRow row) {
    EventBlock block = block_of(std::move(row));
    if (is_wanted(block.attempt)) segment.blocks.push_back(std::move(block));
  });
  FrameParser frame_of;
  std::int64_t chunk_rows = 0;
  read_rows("frames", frame_rows, [&](CheckedRow row) {
    Frame frame = frame_of(std::move(row));
    // Past a row that is left out, the count would be wrong.
    if (segment.damage.empty()) frame.first_chunk = chunk_rows + 1;
    chunk_rows += std::ssize(frame.schema.names);
    if (is_wanted(frame.attempt)) segment.frames.push_back(std::move(frame));
  });
  if (!has_seal) segment.coverage = coverage_of_rows(segment);
  // The file stays open, and often none of its blobs is ever read.
  connection_.free_page_cache();
  return segment;
}

std::string_view DatabaseReader::blob(std::int64_t id) { return blobs_.get(id).bytes(); }

std::vector<ChunkStats> DatabaseReader::chunk_stats(const Frame& frame) {
  if (frame.first_chunk == 0) throw Error(ErrorKind::damaged, concat(file_, " is damaged"));
  if (!chunks_) chunks_.emplace(connection_, "chunks", file_);
  std::vector<ChunkStats> all;
  while (all.size() < frame.schema.names.size()) {
    CheckedRow row = chunks_->get(frame.first_chunk + std::ssize(all));
    // The frame's id and the name come first, and are there for users of SQL.
    row.integer();
    row.bytes();
    all.push_back({.minimum = row.real(), .maximum = row.real(), .last = row.real()});
  }
  return all;
}

Segment DatabaseReader::read_whole() {
  if (!matches_its_name(file_)) {
    throw Error(ErrorKind::damaged,
                concat(file_, " is damaged: its bytes do not match the hash in its name"));
  }
  Segment segment = read_index();
  if (!segment.damage.empty()) throw Error(ErrorKind::damaged, segment.damage.front());
  std::int64_t blob_rows = 0;
  for (Frame& frame : segment.frames) {
    frame.chunk_stats = chunk_stats(frame);
    blob_rows =
        std::max(blob_rows, frame.first_blob + static_cast<std::int64_t>(frame.column_count()) - 1);
  }
  for (const Event& event : segment.events) blob_rows = std::max(blob_rows, event.blob);
  for (EventBlock& block : segment.blocks) {
    if (block.blob != 0) block.bytes = blob(std::exchange(block.blob, 0));
    for (const Event& event : unpack_events(block, block.bytes))
      blob_rows = std::max(blob_rows, event.blob);
  }
  for (std::int64_t id = 1; id <= blob_rows; ++id) segment.add_blob(std::string(blob(id)));
  return segment;
}

}  // namespace waypost::store
