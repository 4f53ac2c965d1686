#include "uploader/plan/report.hpp"

#include <algorithm>

#include "store/base/text.hpp"

namespace waypost::uploader {

using store::pluralize;

UploadCounts& UploadCounts::operator+=(const UploadCounts& more) {
  points += more.points;
  files += more.files;
  file_bytes += more.file_bytes;
  output += more.output;
  details += more.details;
  return *this;
}

std::string describe(const UploadCounts& counts) {
  std::vector<std::string> parts;
  if (counts.points > 0) parts.push_back(pluralize(counts.points, "point"));
  if (counts.files > 0) {
    parts.push_back(
        concat(pluralize(counts.files, "file"), " (", store::format_bytes(counts.file_bytes), ")"));
  }
  if (counts.output > 0) parts.push_back(pluralize(counts.output, "piece") + " of output");
  if (counts.details > 0) parts.push_back(pluralize(counts.details, "detail"));
  std::string text = parts.empty() ? "nothing" : parts.front();
  for (std::size_t index = 1; index < parts.size(); ++index) {
    text += concat(index + 1 == parts.size() ? " and " : ", ", parts[index]);
  }
  return text;
}

VerifiedCounts& VerifiedCounts::operator+=(const VerifiedCounts& more) {
  present += more.present;
  restored += more.restored;
  doubled += more.doubled;
  unverifiable += more.unverifiable;
  missing += more.missing;
  kept += more.kept;
  return *this;
}

std::string describe(const VerifiedCounts& counts) {
  std::string text = concat("metrics and files: ", counts.present, " all there");
  for (const auto& [count, condition] : {std::pair(counts.restored, "sent and now there"),
                                         {counts.doubled, "doubled"},
                                         {counts.unverifiable, "unverifiable"},
                                         {counts.kept, "kept here"},
                                         {counts.missing, "still missing"}}) {
    if (count > 0) text += concat(", ", count, " ", condition);
  }
  return text;
}

std::string describe(const store::SeriesKey& series) {
  return concat("the metric ", store::in_quotes(series.name),
                series.context.empty() ? "" : " in the context " + store::in_quotes(series.context),
                series.rank == 0 ? "" : concat(" of rank ", series.rank));
}

void Report::add_failure(std::string reason) {
  constexpr std::size_t failures_max = 20;
  if (failures.size() < failures_max && std::ranges::count(failures, reason) == 0) {
    failures.push_back(std::move(reason));
  }
}

void Report::include(const Report& earlier) {
  acknowledged += earlier.acknowledged;
  if (!is_left_out) notes.insert(notes.begin(), earlier.notes.begin(), earlier.notes.end());
  if (web_address.empty()) web_address = earlier.web_address;
}

std::string Report::summary() const {
  if (is_complete() && acknowledged.is_empty())
    return concat(label, ": up to date, nothing to send to ", placement);
  if (is_complete()) {
    return concat(label, ": uploaded ", describe(acknowledged), " to ", placement,
                  web_address.empty() ? "" : ", at ", web_address);
  }
  return concat(label, ": incomplete: sent ", describe(acknowledged),
                placement.empty() ? "" : " to ", placement,
                left.is_empty() ? "" : concat("; left to send: ", describe(left)));
}

std::vector<std::string> Report::remarks() const {
  std::vector<std::string> lines = failures;
  if (const UploadCounts repeated{.points = repeated_points, .output = repeated_output};
      !repeated.is_empty()) {
    lines.push_back(concat("a repeat is possible for ", describe(repeated),
                           ", which had to be sent again because ", server, " did not show them"));
  }
  if (overlapping_points > 0) {
    lines.push_back(concat(server, " cannot delete points, so it keeps an overlap of ",
                           pluralize(overlapping_points, "point"),
                           " that a later launch replaced or rewound"));
  }
  if (dropped_points > 0) {
    lines.push_back(concat("the run dropped ", pluralize(dropped_points, "point"),
                           " while its disk could not be written"));
  }
  constexpr std::size_t notes_max = 20;
  std::copy_n(notes.begin(), std::min(notes.size(), notes_max), std::back_inserter(lines));
  if (notes.size() > notes_max)
    lines.push_back(concat("and ", notes.size() - notes_max, " more notes like these"));
  // A file that was kept back just now is among the failures too.
  std::ranges::copy_if(deferred, std::back_inserter(lines), [this](const std::string& line) {
    return std::ranges::count(failures, line) == 0;
  });
  return lines;
}

}  // namespace waypost::uploader
