#include "store/imports/dedup.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/format_detection.hpp"

namespace waypost::store::imports {
namespace {

/// The sum of these does not depend on the order of the columns, which a writer may change.
std::uint64_t mark_of_point(std::uint64_t row, std::string_view name, std::string_view context,
                            std::int64_t step, double value) {
  const std::array words{row, static_cast<std::uint64_t>(step),
                         std::bit_cast<std::uint64_t>(value)};
  return checksum({reinterpret_cast<const char*>(words.data()), sizeof words},
                  checksum(name, checksum(context)));
}

std::uint64_t mark_of_row(std::uint64_t index, const Row& row) {
  std::uint64_t sum = 0;
  for (const Metric& metric : row.metrics)
    sum += mark_of_point(index, metric.name, row.position.context, row.position.step.value_or(0),
                         metric.value);
  return sum;
}

struct DigestingSink : LogSink {
  explicit DigestingSink(LogDigest& into) : digest(&into) {}

  void add_row(const Row& row) override {
    sum += mark_of_row(digest->rows, row);
    if (digest->rows++ == 0) {
      first = sum + static_cast<std::uint64_t>(row.is_time_unsure ? 0 : row.time_ms.value_or(0));
      digest->start_ms = row.time_ms;
    }
    digest->steps.add(row);
    digest->is_unended = row.is_unended;
  }
  void add_params(const Json& map) override { digest->params.update(map); }
  void purge_from(std::int64_t step) override {
    if (digest->rows == 0) digest->purged_from = step;
  }

  LogDigest* digest;
  std::uint64_t first = 0;
  std::uint64_t sum = 0;
};

struct SummingSink : LogSink {
  explicit SummingSink(std::uint64_t row_count) : limit(row_count) {}

  void add_row(const Row& row) override {
    if (rows == limit) throw StopReplay();
    sum += mark_of_row(rows++, row);
  }

  std::uint64_t limit;
  std::uint64_t rows = 0;
  std::uint64_t sum = 0;
};

/// Of the share's rows before `end_row`.
std::uint64_t sum_of_stored(Experiment& experiment, const ImportedRange& share,
                            std::uint64_t end_row) {
  if (end_row <= share.first_row) return 0;
  const std::uint64_t end_record = share.first_record + (end_row - share.first_row);
  const auto is_beside_it = [&](const ChunkRef& piece) {
    return piece.attempt != share.attempt || piece.frame->record_range.first >= end_record;
  };
  std::uint64_t sum = 0;
  for (const auto& [key, pieces] : experiment.history().series) {
    SeriesCursor cursor = experiment.cursor(key, is_beside_it);
    for (auto record = cursor.next(); !record.empty(); record = cursor.next()) {
      for (const Point& point : record) {
        if (point.attempt != share.attempt || point.record >= end_record) continue;
        sum += mark_of_point(share.first_row + (point.record - share.first_record), key.name,
                             key.context, point.step, point.value);
      }
    }
  }
  return sum;
}

/// Whether the log's first `rows` are those that the shares hold.
bool agree_up_to(std::uint64_t rows, const SourceLog& log, Experiment& experiment,
                 const std::vector<ImportedRange>& shares) {
  SummingSink sink(rows);
  replay_until_enough(log, sink);
  std::uint64_t stored = 0;
  for (std::size_t index = 0; index < shares.size(); ++index) {
    // The next one may have a row again that was not finished in this.
    const std::uint64_t end_row =
        index + 1 < shares.size() ? shares[index + 1].first_row : shares[index].end_row;
    stored += sum_of_stored(experiment, shares[index], std::min(rows, end_row));
  }
  return sink.sum == stored;
}

}  // namespace

LogDigest::LogDigest(const SourceLog& log) {
  DigestingSink sink(*this);
  diagnostics = log.replay(sink);
  if (rows == 0 && params.empty()) return;
  opening = log.mark ? log.mark() : content_hash(concat(name_of(log.format), sink.first));
  whole = content_hash(concat(opening, " ", rows, " ", sink.sum, dump(params)));
}

Json ImportedRange::to_json() const {
  return {{"opening", opening},          {"whole", whole},
          {"place", location.place},     {"path", location.path},
          {"folders", location.folders}, {"config", location.config},
          {"first_row", first_row},      {"end_row", end_row},
          {"is_unended", is_unended}};
}

std::vector<ImportedRange> shares_in(const Experiment& experiment, const std::string& opening) {
  std::vector<ImportedRange> shares;
  for (const HistoryEvent& event : experiment.history().events) {
    const Json& body = event.body;
    if (event.kind != EventKind::import || body.at("opening") != opening) continue;
    const Location location{body.at("place"), body.value("path", ""),
                            body.value("folders", std::vector<std::string>()),
                            body.value("config", "")};
    shares.push_back({opening, body.at("whole"), location, body.at("first_row"), body.at("end_row"),
                      body.at("is_unended"), event.number + 1, event.attempt});
  }
  std::ranges::stable_sort(shares, {}, &ImportedRange::first_row);
  return shares;
}

std::optional<std::uint64_t> rows_held(const SourceLog& log, const LogDigest& digest,
                                       Experiment& experiment,
                                       const std::vector<ImportedRange>& shares) {
  if (std::ranges::count(shares, digest.whole, &ImportedRange::whole) > 0) return digest.rows;
  const ImportedRange& last = shares.back();
  const std::uint64_t rows = std::min(digest.rows, last.end_row);
  if (agree_up_to(rows, log, experiment, shares)) return rows;
  const bool is_ours_unended = digest.is_unended && rows == digest.rows;
  const bool is_theirs_unended = last.is_unended && rows == last.end_row;
  if (!(is_ours_unended || is_theirs_unended) || !agree_up_to(rows - 1, log, experiment, shares))
    return std::nullopt;
  return is_theirs_unended ? rows - 1 : rows;
}

}  // namespace waypost::store::imports
