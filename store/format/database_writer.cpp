#include "store/format/database_writer.hpp"

#include <algorithm>
#include <cmath>

#include "store/base/hash.hpp"
#include "store/base/json.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/event_block.hpp"
#include "store/format/file_names.hpp"
#include "store/format/version.hpp"

namespace waypost::store {
namespace {

using sqlite::Cell;

constexpr std::int32_t application_id = 0x57415950;  // "WAYP"

constexpr std::string_view tables_sql = R"(
CREATE TABLE events(id INTEGER PRIMARY KEY, attempt TEXT, record INT, time INT, kind TEXT, body TEXT, blob INT, checksum INT);
CREATE TABLE frames(id INTEGER PRIMARY KEY, attempt TEXT, flags INT, context TEXT, names TEXT, count INT, first_record INT, last_record INT, step_min INT, step_max INT, last_time INT, first_blob INT, checksum INT);
CREATE TABLE chunks(id INTEGER PRIMARY KEY, frame INT, name TEXT, minimum REAL, maximum REAL, last REAL, checksum INT);
CREATE TABLE blobs(id INTEGER PRIMARY KEY, data BLOB, checksum INT);
CREATE VIEW parameters AS SELECT attempt, record, json_extract(p.value,'$.name') name, json_extract(p.value,'$.value') value FROM events, json_each(body,'$.values') p WHERE kind='params';
CREATE VIEW summaries AS SELECT attempt, context, name, sum(count) count, min(step_min) step_min, max(step_max) step_max, min(minimum) minimum, max(maximum) maximum FROM chunks JOIN frames ON frames.id=frame GROUP BY 1,2,3;
)";

constexpr std::string_view first_version_sql = R"(
CREATE TABLE seal(id INTEGER PRIMARY KEY, coverage TEXT, event_rows INT, frame_rows INT, checksum INT);
)";
constexpr std::string_view newest_version_sql = R"(
CREATE TABLE seal(id INTEGER PRIMARY KEY, coverage TEXT, event_rows INT, frame_rows INT, block_rows INT, checksum INT);
CREATE TABLE blocks(id INTEGER PRIMARY KEY, attempt TEXT, events TEXT, count INT, copies INT, first_record INT, last_record INT, last_time INT, blob INT, checksum INT);
)";

/// Returns the value as SQLite will give it back, which is without NaN and without the sign of
/// zero. The row's checksum would not match otherwise.
Cell stored_real(double value) {
  if (std::isnan(value)) return {};
  return value == 0 ? 0.0 : value;
}

Cell stored_integer(std::uint64_t value) { return static_cast<std::int64_t>(value); }

std::string coverage_json(const RecordRanges& coverage) {
  Json json = Json::object();
  for (const auto& [attempt, numbers] : coverage) json[attempt] = to_json(numbers);
  return dump(json);
}

/// Returns all events, unpacked and in order, or nothing unless they fit the first version.
std::optional<std::vector<Event>> first_version_rows(const Segment& segment,
                                                     std::size_t bytes_max) {
  // A row repeats the attempt, the kind and the body, and has a checksum.
  constexpr std::size_t row_overhead = 100;
  std::size_t bytes = 0;
  for (const EventBlock& block : segment.blocks)
    bytes += block.bytes.size() + (block.count * row_overhead);
  if (bytes > bytes_max) return std::nullopt;
  std::vector<Event> events = segment.events;
  try {
    for (const EventBlock& block : segment.blocks) {
      for (Event& event : unpack_events(block, block.bytes)) {
        bytes += event.data.size();
        if (bytes > bytes_max) return std::nullopt;
        events.push_back(std::move(event));
      }
    }
    const auto fits = [](const Event& one) {
      return fits_first_version(parse_event_kind(one.kind), one.json);
    };
    if (!std::ranges::all_of(events, fits)) return std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt;  // What is malformed is kept as it is, for a reader to report.
  }
  std::ranges::sort(events, {}, [](const Event& one) { return std::tie(one.attempt, one.number); });
  return events;
}

void fill(const sqlite::Connection& database, TableWriter& blobs, const Segment& segment,
          const std::optional<std::vector<Event>>& rows) {
  database.execute(concat("PRAGMA user_version=", rows ? first_format_version : format_version, ";",
                          rows ? first_version_sql : newest_version_sql));
  TableWriter events(database, "events", 6);
  for (const Event& event : rows ? *rows : segment.events) {
    const std::int64_t blob =
        event.data.empty() ? event.blob : blobs.add({sqlite::Blob{event.data}});
    events.add({event.attempt, stored_integer(event.number), event.time_ms, event.kind, event.json,
                blob == 0 ? Cell() : Cell(blob)});
  }
  TableWriter frames(database, "frames", 11);
  TableWriter chunks(database, "chunks", 5);
  for (const Frame& frame : segment.frames) {
    const FrameSchema& schema = frame.schema;
    const bool has_steps = (schema.flags & has_step) != 0;
    const std::int64_t id = frames.add(
        {frame.attempt, stored_integer(schema.flags), schema.context, dump(schema.names),
         stored_integer(frame.count), stored_integer(frame.record_range.first),
         stored_integer(frame.record_range.last), has_steps ? Cell(frame.step_min) : Cell(),
         has_steps ? Cell(frame.step_max) : Cell(), frame.time_last_ms, frame.first_blob});
    for (std::size_t index = 0; index < schema.names.size(); ++index) {
      const ChunkStats& chunk_stats = frame.chunk_stats.at(index);
      chunks.add({id, schema.names[index], stored_real(chunk_stats.minimum),
                  stored_real(chunk_stats.maximum), stored_real(chunk_stats.last)});
    }
  }
  if (rows) {
    TableWriter(database, "seal", 3)
        .add({coverage_json(segment.coverage), events.row_count(), frames.row_count()});
    return;
  }
  TableWriter blocks(database, "blocks", 8);
  for (const EventBlock& block : segment.blocks) {
    blocks.add({block.attempt, name_of(block.group), stored_integer(block.count),
                stored_integer(block.copies), stored_integer(block.record_range.first),
                stored_integer(block.record_range.last), block.time_last_ms,
                blobs.add({sqlite::Blob{block.bytes}})});
  }
  TableWriter(database, "seal", 4)
      .add({coverage_json(segment.coverage), events.row_count(), frames.row_count(),
            blocks.row_count()});
}

/// Small pages waste less of a small file, and large ones read a large file in fewer calls.
constexpr std::size_t large_database_bytes = 256 * kibibyte;

}  // namespace

void DatabaseWriter::add_blobs(const std::vector<std::string>& blobs, std::size_t bytes) {
  if (!database_) {
    database_ = sqlite::Connection::in_memory();
    database_->execute(
        concat("PRAGMA page_size=", (bytes < large_database_bytes ? 1 : 4) * kibibyte,
               "; PRAGMA journal_mode=OFF; PRAGMA cache_size=64; BEGIN;",
               "PRAGMA application_id=", application_id, ";", tables_sql));
    blobs_.emplace(*database_, "blobs", 1);
  }
  for (const std::string& blob :
       std::span(blobs).subspan(static_cast<std::size_t>(blobs_->row_count())))
    blobs_->add({sqlite::Blob{blob}});
}

void DatabaseWriter::take_blobs(std::vector<std::string>& blobs) {
  if (offered_ == blobs.size()) return;
  for (; offered_ < blobs.size(); ++offered_) offered_bytes_ += blobs[offered_].size();
  if (offered_bytes_ < large_database_bytes) return;
  const std::int64_t taken = blobs_ ? blobs_->row_count() : 0;
  add_blobs(blobs, offered_bytes_);
  std::for_each(blobs.begin() + taken, blobs.end(), [](auto& blob) { std::string().swap(blob); });
}

std::string DatabaseWriter::publish(const Segment& segment, const Path& folder,
                                    std::string_view owner, std::size_t row_bytes_max) {
  std::size_t bytes = 0;
  for (const std::string& blob : segment.blobs) bytes += blob.size();
  for (const EventBlock& block : segment.blocks) bytes += block.bytes.size();
  add_blobs(segment.blobs, bytes);
  const sqlite::Connection& database = database_.value();
  fill(database, blobs_.value(), segment, first_version_rows(segment, row_bytes_max));
  database.execute("COMMIT");
  std::string name;
  database.with_image([&](std::string_view image) {
    name = concat(owner, ".", content_hash(image), database_suffix);
    write_atomically(folder / name, image, folder / temporary_name(owner));
  });
  return name;
}

}  // namespace waypost::store
