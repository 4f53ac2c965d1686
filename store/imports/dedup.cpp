#include "store/imports/dedup.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

/// The hashes of points are summed. The sum does not depend on the order of the columns, which a
/// writer may change, and the stored points can be added up one series at a time.
std::uint64_t hash_of_point(std::uint64_t row, std::string_view name, std::string_view context,
                            std::int64_t step, double value) {
  const std::array words{row, static_cast<std::uint64_t>(step),
                         std::bit_cast<std::uint64_t>(value)};
  return checksum({reinterpret_cast<const char*>(words.data()), sizeof words},
                  checksum(name, checksum(context)));
}

std::uint64_t hash_of_row(std::uint64_t index, const Row& row) {
  std::uint64_t sum = 0;
  for (const Metric& metric : row.metrics)
    sum += hash_of_point(index, metric.name, row.position.context, row.position.step.value_or(0),
                         metric.value);
  return sum;
}

std::string full_hash_of(const LogDigest& digest, std::uint64_t rows, std::uint64_t sum) {
  return content_hash(concat(digest.prefix_hash, " ", rows, " ", sum, dump(digest.params)));
}

/// Sums the hashes of the range's stored points, in the rows before `end_row`.
std::uint64_t sum_of_stored(Experiment& experiment, const ImportedRange& range,
                            std::uint64_t end_row) {
  if (end_row <= range.first_row) return 0;
  const std::uint64_t end_record = range.first_record + (end_row - range.first_row);
  const auto is_outside_range = [&](const ChunkRef& chunk) {
    return chunk.attempt != range.attempt || chunk.frame->record_range.first >= end_record;
  };
  std::uint64_t sum = 0;
  for (const auto& [key, chunks] : experiment.history().series) {
    SeriesCursor cursor = experiment.cursor(key, is_outside_range);
    for (auto record = cursor.next(); !record.empty(); record = cursor.next()) {
      for (const Point& point : record) {
        if (point.attempt != range.attempt || point.record >= end_record) continue;
        sum += hash_of_point(range.first_row + (point.record - range.first_record), key.name,
                             key.context, point.step, point.value);
      }
    }
  }
  return sum;
}

/// Whether the log's first `rows` rows are exactly those that the ranges hold.
bool agree_up_to(std::uint64_t rows, const SourceLog& log, Experiment& experiment,
                 const std::vector<ImportedRange>& ranges) {
  std::uint64_t row_index = 0;
  std::uint64_t sum = 0;
  replay_each_row(log, [&](const Row& row) {
    if (row_index == rows) throw StopReplay();
    sum += hash_of_row(row_index++, row);
  });
  std::uint64_t stored = 0;
  for (std::size_t index = 0; index < ranges.size(); ++index) {
    // A range's unterminated last row is replaced by the first row of the next range.
    const std::uint64_t end_row =
        index + 1 < ranges.size() ? ranges[index + 1].first_row : ranges[index].end_row;
    stored += sum_of_stored(experiment, ranges[index], std::min(rows, end_row));
  }
  return sum == stored;
}

}  // namespace

LogDigest::LogDigest(const SourceLog& log) {
  diagnostics = log.replay(*this);
  if (rows == 0 && params.empty()) return;
  prefix_hash = log.prefix_hash ? log.prefix_hash() : content_hash(concat(log.format, first_row_));
  full_hash = full_hash_of(*this, rows, sum_);
}

void LogDigest::add_row(const Row& row) {
  sum_ += hash_of_row(rows, row);
  if (rows++ == 0) {
    // Later rows may change how an ambiguous date is read, and the prefix hash must not change.
    const std::int64_t time_ms = row.is_time_ambiguous ? 0 : row.time_ms.value_or(0);
    first_row_ = sum_ + static_cast<std::uint64_t>(time_ms);
    start_ms = row.time_ms;
  }
  steps.add(row);
  is_unterminated = row.is_unterminated;
}

void LogDigest::purge_from(std::int64_t step) {
  if (rows == 0) purged_from = step;
}

// The keys are stored, and so differ from some of the members' names.
Json ImportedRange::to_json() const {
  return {{"opening", prefix_hash},
          {"whole", full_hash},
          {"place", location.name_hash},
          {"path", location.path_hash},
          {"folders", location.folder_hashes},
          {"config", location.config_hash},
          {"first_row", first_row},
          {"end_row", end_row},
          {"is_unended", is_unterminated}};
}

std::vector<ImportedRange> imported_ranges(const Experiment& experiment,
                                           const std::string& prefix_hash) {
  std::vector<ImportedRange> ranges;
  for (const HistoryEvent& event : experiment.history().events) {
    const Json& body = event.body();
    if (event.kind != EventKind::import || body.at("opening") != prefix_hash) continue;
    const Location location{body.at("place"), body.value("path", ""),
                            body.value("folders", std::vector<std::string>()),
                            body.value("config", "")};
    ranges.push_back({prefix_hash, body.at("whole"), location, body.at("first_row"),
                      body.at("end_row"), body.at("is_unended"), event.number + 1, event.attempt});
  }
  std::ranges::stable_sort(ranges, {}, &ImportedRange::first_row);
  return ranges;
}

std::optional<std::uint64_t> stored_row_count(const SourceLog& log, const LogDigest& digest,
                                              Experiment& experiment,
                                              const std::vector<ImportedRange>& ranges) {
  if (std::ranges::count(ranges, digest.full_hash, &ImportedRange::full_hash) > 0)
    return digest.rows;
  const ImportedRange& last = ranges.back();
  const std::uint64_t rows = std::min(digest.rows, last.end_row);
  if (agree_up_to(rows, log, experiment, ranges)) return rows;
  const bool is_ours_unterminated = digest.is_unterminated && rows == digest.rows;
  const bool is_theirs_unterminated = last.is_unterminated && rows == last.end_row;
  if (!(is_ours_unterminated || is_theirs_unterminated) ||
      !agree_up_to(rows - 1, log, experiment, ranges))
    return std::nullopt;
  return is_theirs_unterminated ? rows - 1 : rows;
}

}  // namespace waypost::store::imports
