#include <fmt/format.h>

#include "store/text.hpp"
#include "tools/cli/description.hpp"
#include "tools/cli/output.hpp"

namespace waypost::cli {
namespace {

using store::Json;

std::string rounded(const Json& value) {
  return value.is_number() ? fmt::format("{:.6g}", value.get<double>()) : cell_of(value);
}

/// Leaves out a section with no items.
template <typename RowOf>
void print_section(const Row& heading, const Json& items, RowOf row_of) {
  if (items.empty()) return;
  std::vector<Row> rows{heading};
  for (const auto& [name, item] : items.items()) rows.push_back(row_of(name, item));
  print("\n");
  print_table(rows);
}

void print_heading(const Json& full) {
  std::string state = full.at("state");
  if (state == "dead") state += ", last seen at " + store::format_time(full.at("last_seen"));
  if (!full.at("error").is_null()) state += ": " + cell_of(full.at("error"));
  std::string tags;
  for (const Json& tag : full.at("tags")) tags += (tags.empty() ? "" : ", ") + cell_of(tag);
  print_table({{"key", cell_of(full.at("key"))},
               {"name", cell_of(full.at("name"))},
               {"project", cell_of(full.at("project"))},
               {"workspace", cell_of(full.at("workspace"))},
               {"state", state},
               {"created", store::format_time(full.at("created"))},
               {"tags", tags.empty() ? "-" : tags}});
}

/// Such as "0.01 in attempt 1".
std::string other_values(const Json& full, const std::string& name) {
  std::string text;
  Json last_said = full.at("params").at(name);
  for (const Json& attempt : full.at("attempts")) {
    const Json given = attempt.at("params").value(name, last_said);
    if (given == last_said || given == full.at("params").at(name)) continue;
    text += store::concat(text.empty() ? "was " : ", ", cell_of(given), " in attempt ",
                          cell_of(attempt.at("attempt")));
    last_said = given;
  }
  return text;
}

void print_details(const Json& full) {
  Json details = full.at("details");
  const std::uint64_t pieces = full.at("output_pieces");
  if (pieces > 0) details["console output"] = store::count_of(pieces, "piece");
  print_section({"DETAIL", "VALUE"}, details, [](const std::string& name, const Json& value) {
    const std::string text = cell_of(value);
    return Row{name, text.size() <= 2000 ? text : store::format_bytes(text.size()) + " of text"};
  });
}

void print_attempts(Json attempts, Extent extent) {
  constexpr std::ptrdiff_t attempts_shown = 40;
  const std::ptrdiff_t left_out =
      extent == Extent::everything ? 0 : std::ssize(attempts) - attempts_shown;
  if (left_out > 0) attempts.erase(attempts.begin(), attempts.begin() + left_out);
  print_section({"ATTEMPT", "ROLE", "RANK", "STATE", "HOST", "JOB", "STARTED", "LAST SEEN"},
                attempts, [](const std::string& /*index*/, const Json& one) {
                  const std::uint64_t dropped = one.at("dropped_points");
                  return Row{cell_of(one.at("attempt")),
                             cell_of(one.at("role")),
                             cell_of(one.at("rank")),
                             cell_of(one.at("state")),
                             cell_of(one.at("host")),
                             cell_of(one.at("slurm_job")),
                             store::format_time(one.at("started")),
                             store::format_time(one.at("last_seen")),
                             dropped == 0 ? "" : "dropped " + store::count_of(dropped, "point")};
                });
  if (left_out > 0) print_line(store::concat("and ", left_out, " before these; --json has all"));
}

}  // namespace

void print_description(const Json& full, Extent extent) {
  print_heading(full);
  print_section({"PARAMETER", "VALUE"}, full.at("params"),
                [&](const std::string& name, const Json& value) {
                  return Row{name, cell_of(value), other_values(full, name)};
                });
  print_section(
      {"OTHER", "VALUE"}, full.at("others"),
      [](const std::string& name, const Json& value) { return Row{name, cell_of(value)}; });
  print_section({"METRIC", "CONTEXT", "RANK", "POINTS", "LAST STEP", "LAST", "MIN", "MAX"},
                full.at("metrics"), [](const std::string& /*index*/, const Json& one) {
                  return Row{cell_of(one.at("name")),      cell_of(one.at("context")),
                             cell_of(one.at("rank")),      cell_of(one.at("count")),
                             cell_of(one.at("last_step")), rounded(one.at("last")),
                             rounded(one.at("min")),       rounded(one.at("max"))};
                });
  print_attempts(full.at("attempts"), extent);
  if (extent == Extent::everything) print_details(full);
  print_section({"CHECKPOINT", "SCORE", "SIZE", "FOLDER"}, full.at("checkpoints"),
                [](const std::string& /*index*/, const Json& one) {
                  return Row{"step " + cell_of(one.at("step")), rounded(one.at("score")),
                             store::format_bytes(one.at("bytes")), cell_of(one.at("path"))};
                });
  print_section({"FILE", "STEP", "SIZE"}, full.at("files"),
                [](const std::string& /*index*/, const Json& one) {
                  return Row{cell_of(one.at("name")), cell_of(one.at("step")),
                             one.at("uri").is_null() ? store::format_bytes(one.at("bytes"))
                                                     : cell_of(one.at("uri"))};
                });
}

}  // namespace waypost::cli
