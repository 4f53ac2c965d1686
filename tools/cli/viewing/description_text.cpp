#include "tools/cli/viewing/description_text.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/format/artifact_record.hpp"
#include "store/index/summary.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"

namespace waypost::cli {
namespace {

/// Prints a table with a row for each item, unless there are none. An `expendable` column is left
/// out if it is empty, or if the terminal is too narrow.
template <typename RowOf>
void print_section(const Row& heading, const Json& items, RowOf row_of,
                   const Row& expendable = {}) {
  if (items.empty()) return;
  std::vector<Row> rows{heading};
  for (const auto& [name, item] : items.items()) rows.push_back(row_of(name, item));
  print("\n");
  for (std::size_t column = heading.size(); column-- > 0;) {
    const auto says_nothing = [&](const Row& row) { return row[column] == "-"; };
    if (std::ranges::count(expendable, heading[column]) == 0 ||
        !std::all_of(rows.begin() + 1, rows.end(), says_nothing))
      continue;
    for (Row& row : rows) row.erase(row.begin() + static_cast<std::ptrdiff_t>(column));
  }
  print_table(rows, Heading::first_row, expendable);
}

void print_heading(const Json& full) {
  std::string state = full.at("state");
  if (state == "dead") state += ", last seen at " + store::format_time(full.at("last_seen"));
  if (!full.at("error").is_null()) state += ": " + store::last_line_of(cell_of(full.at("error")));
  std::string tags;
  for (const Json& tag : full.at("tags")) tags += (tags.empty() ? "" : ", ") + cell_of(tag);
  std::string health = full.at("health");
  if (!full.at("health_reason").is_null()) health += ": " + cell_of(full.at("health_reason"));
  if (full.at("archived") == true) state += " (archived)";
  std::vector<Row> rows{{"key", cell_of(full.at("key"))},
                        {"name", cell_of(full.at("name"))},
                        {"project", cell_of(full.at("project"))},
                        {"workspace", cell_of(full.at("workspace"))},
                        {"state", state},
                        {"health", health},
                        {"created", store::format_time(full.at("created"))},
                        {"tags", tags.empty() ? "-" : tags},
                        {"delivery", cell_of(full.at("delivery").at("text"))}};
  if (!full.at("note").is_null()) rows.push_back({"note", cell_of(full.at("note"))});
  print_table(rows, Heading::none);
}

/// Prints a line for each name. It has the size and the address of the last file of that name.
void print_files(const Json& files) {
  Json by_name = Json::array();
  std::map<std::string, std::size_t> places;
  for (const Json& file : files) {
    const auto [place, is_first] = places.emplace(file.at("name"), by_name.size());
    if (is_first) by_name.push_back({{"first_step", file.at("step")}, {"count", 0}});
    Json& entry = by_name[place->second];
    entry.update(file);
    entry["count"] = entry.at("count").get<std::size_t>() + 1;
  }
  const auto row_of = [](const std::string& /*index*/, const Json& one) {
    const std::string last = cell_of(one.at("step"));
    const std::string first = cell_of(one.at("first_step"));
    const std::string size =
        one.at("uri").is_null() ? store::format_bytes(one.at("bytes")) : cell_of(one.at("uri"));
    return Row{cell_of(one.at("name")), one.at("count") == 1 ? "-" : cell_of(one.at("count")),
               first == last ? last : concat(first, " to ", last),
               one.at("freed") == true ? size + ", freed" : size};
  };
  print_section({"FILE", "VERSIONS", "STEP", "SIZE"}, by_name, row_of, {"VERSIONS"});
}

/// Returns a parameter's other values, such as "was 0.01 in attempt 1".
std::string other_values(const Json& full, const std::string& name) {
  std::string text;
  Json last_said = full.at("params").at(name);
  for (const Json& attempt : full.at("attempts")) {
    const Json given = attempt.at("params").value(name, last_said);
    if (given == last_said || given == full.at("params").at(name)) continue;
    text += concat(text.empty() ? "was " : ", ", cell_of(given), " in attempt ",
                   cell_of(attempt.at("attempt")));
    last_said = given;
  }
  return text;
}

void print_details(const Json& full) {
  Json details = full.at("details");
  const std::uint64_t pieces = full.at("output_pieces");
  if (pieces > 0) details["console output"] = store::pluralize(pieces, "piece");
  print_section({"DETAIL", "VALUE"}, details, [](const std::string& name, const Json& value) {
    const std::string text = cell_of(value);
    return Row{name, text.size() <= 2000 ? text : store::format_bytes(text.size()) + " of text"};
  });
}

void print_attempt_problems(const Json& attempt) {
  const std::string prefix = "attempt " + cell_of(attempt.at("attempt"));
  const std::uint64_t dropped = attempt.at("dropped_points");
  if (dropped > 0)
    print_table({{prefix + " dropped " + store::pluralize(dropped, "point")}}, Heading::none);
  if (attempt.at("error").is_null()) return;
  print_table({{prefix + ":", store::last_line_of(cell_of(attempt.at("error")))}}, Heading::none);
}

void print_metrics(const Json& metrics) {
  const bool has_ranks =
      std::ranges::any_of(metrics, [](const Json& one) { return one.at("rank") != 0; });
  const auto row_of = [&](const std::string& /*index*/, const Json& one) {
    return Row{cell_of(one.at("metric")),       has_ranks ? cell_of(one.at("rank")) : "-",
               cell_of(one.at("count")),        cell_of(one.at("last_step")),
               rounded_cell_of(one.at("last")), rounded_cell_of(one.at("min")),
               rounded_cell_of(one.at("max")),  one.value("sparkline", "-")};
  };
  print_section({"METRIC", "RANK", "POINTS", "LAST STEP", "LAST", "MIN", "MAX", "TREND"}, metrics,
                row_of, {"LAST STEP", "POINTS", "MAX", "RANK", "TREND"});
}

void print_attempts(Json attempts, Verbosity verbosity) {
  constexpr std::ptrdiff_t attempts_shown = 40;
  const std::ptrdiff_t left_out =
      verbosity == Verbosity::everything ? 0 : std::ssize(attempts) - attempts_shown;
  if (left_out > 0) attempts.erase(attempts.begin(), attempts.begin() + left_out);
  const auto row_of = [](const std::string& /*index*/, const Json& one) {
    const std::int64_t milliseconds =
        one.at("last_seen").get<std::int64_t>() - one.at("started").get<std::int64_t>();
    return Row{cell_of(one.at("attempt")),
               cell_of(one.at("role")),
               cell_of(one.at("rank")),
               cell_of(one.at("state")),
               cell_of(one.value("host", "").empty() ? one.at("source") : one.at("host")),
               store::job_number(cell_of(one.at("slurm_job"))),
               one.at("first_step").is_null()
                   ? "-"
                   : cell_of(one.at("first_step")) + " to " + cell_of(one.at("last_step")),
               store::format_time(one.at("started")),
               format_duration(std::max<std::int64_t>(milliseconds, 0) / 1000)};
  };
  print_section({"ATTEMPT", "ROLE", "RANK", "STATE", "HOST", "JOB", "STEPS", "STARTED", "TOOK"},
                attempts, row_of, {"STARTED", "TOOK", "JOB"});
  for (const Json& one : attempts) print_attempt_problems(one);
  if (left_out > 0)
    print_line(concat("and ", left_out, " before these; --json lists all attempts"));
}

}  // namespace

std::string cell_of(const Json& value) {
  if (value.is_null()) return "-";
  return value.is_string() ? value.get<std::string>() : store::dump(value);
}

std::string rounded_cell_of(const Json& value) {
  return value.is_number() ? rounded(value.get<double>()) : cell_of(value);
}

void print_description(const Json& full, Verbosity verbosity) {
  print_heading(full);
  print_section({"PARAMETER", "VALUE"}, full.at("params"),
                [&](const std::string& name, const Json& value) {
                  return Row{name, cell_of(value), other_values(full, name)};
                });
  print_section(
      {"OTHER", "VALUE"}, full.at("others"),
      [](const std::string& name, const Json& value) { return Row{name, cell_of(value)}; });
  print_metrics(full.at("metrics"));
  print_attempts(full.at("attempts"), verbosity);
  if (verbosity == Verbosity::everything) print_details(full);
  print_section({"CHECKPOINT", "SCORE", "SIZE", "NOTE", "FOLDER"}, full.at("checkpoints"),
                [](const std::string& /*index*/, const Json& one) {
                  std::string note = one.at("sent") == true ? "sent" : "only here";
                  if (one.at("best") == true) note = "best, " + note;
                  if (one.at("superseded") == true) note += ", set aside";
                  return Row{"step " + cell_of(one.at("step")), rounded_cell_of(one.at("score")),
                             store::format_bytes(one.at("bytes")), note, cell_of(one.at("path"))};
                });
  print_files(full.at("files"));
  print_section({"ARTIFACT", "TYPE", "ACTION"}, full.at("artifacts"),
                [](const std::string& /*index*/, const Json& one) {
                  const store::ArtifactRecord version{.name = one.at("name"),
                                                      .digest = one.at("digest")};
                  return Row{version.label(), cell_of(one.at("type")), cell_of(one.at("action"))};
                });
  print_section({"ALERT", "TIME", "TEXT"}, full.at("alerts"),
                [](const std::string& /*index*/, const Json& one) {
                  return Row{cell_of(one.at("title")), store::format_time(one.at("time")),
                             cell_of(one.at("text"))};
                });
}

}  // namespace waypost::cli
