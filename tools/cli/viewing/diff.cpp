// `waypost diff`: chooses the sides, which are experiments or the attempts of one, and prints how
// they differ. tools/query/differences.hpp decides what is compared.
#include <algorithm>
#include <span>

#include "store/base/text.hpp"
#include "store/index/resolve.hpp"
#include "store/read/labels.hpp"
#include "store/read/metadata.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/terminal/terminal.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/query/changed_lines.hpp"
#include "tools/query/differences.hpp"

namespace waypost::cli {
namespace {

struct Comparison {
  Row labels;
  /// What `--json` says of each side.
  Json sides = Json::array();
  std::vector<query::ComparableFields> fields;
  /// There is one experiment for each side, or one for all if the sides are its `attempts`.
  std::vector<store::Experiment> experiments;
  std::vector<std::size_t> attempts;
  int status = exit_ok;
};

/// Returns indexes into the experiment's attempts. Of attempts that share a number, the lowest rank
/// is taken. Without `numbers`, the first attempt of each training launch is taken.
std::vector<std::size_t> attempts_to_compare(const store::Experiment& experiment,
                                             const std::vector<std::string>& numbers) {
  const std::vector<store::Attempt>& attempts = experiment.attempts();
  std::vector<std::size_t> chosen;
  for (const std::string& text : numbers) {
    const auto found = std::ranges::find(
        attempts, store::parse_number<std::uint64_t>(text).value_or(0), &store::Attempt::number);
    if (found == attempts.end())
      throw Error(ErrorKind::not_found,
                  "there is no attempt " + store::in_quotes(text) + "; `waypost show` lists them");
    chosen.push_back(static_cast<std::size_t>(found - attempts.begin()));
  }
  const bool was_trained = std::ranges::count(attempts, Role::training, &store::Attempt::role) > 0;
  for (std::size_t index = 0; numbers.empty() && index < attempts.size(); ++index) {
    const bool is_first =
        chosen.empty() || attempts[chosen.back()].launch_order != attempts[index].launch_order;
    if (is_first && (attempts[index].role == Role::training) == was_trained)
      chosen.push_back(index);
  }
  return chosen;
}

Comparison compare_attempts(const Path& folder, const std::vector<std::string>& numbers) {
  Comparison comparison;
  store::Experiment& experiment = comparison.experiments.emplace_back(folder);
  comparison.attempts = attempts_to_compare(experiment, numbers);
  for (const std::size_t index : comparison.attempts) {
    const std::uint64_t number = experiment.attempts()[index].number;
    comparison.labels.push_back(concat("attempt ", number));
    comparison.sides.push_back({{"key", experiment.key()}, {"attempt", number}});
    comparison.fields.push_back(query::comparable_fields_of(experiment, index));
  }
  if (comparison.fields.size() < 2)
    throw Error(ErrorKind::not_found,
                "there is only one launch, so nothing to compare; name a second experiment, or "
                "give two --attempts");
  comparison.status = report_problems(experiment);
  return comparison;
}

Comparison compare_experiments(const store::Store& store,
                               const std::vector<std::string>& references) {
  Comparison comparison;
  store::Resolver resolver(store);
  for (const std::string& reference : references) {
    store::Experiment& experiment =
        comparison.experiments.emplace_back(store.folder_of(resolver.resolve(reference)));
    const std::string name = store::Metadata(experiment.history()).name;
    comparison.sides.push_back({{"key", experiment.key()}, {"name", store::text_or_null(name)}});
    comparison.fields.push_back(query::comparable_fields_of(experiment));
    comparison.status |= report_problems(experiment);
    experiment.segments().close_files();
  }
  comparison.labels = store::distinct_labels(comparison.experiments);
  return comparison;
}

/// How one side's text file differs from that of the first side which has it.
struct FileChange {
  std::size_t from;
  std::size_t to;
  std::vector<query::ChangedLine> lines;
};

std::vector<FileChange> file_changes(Comparison& comparison, const query::Difference& difference) {
  std::vector<FileChange> changes;
  if (difference.section != query::Section::file) return changes;
  const auto text_of = [&](std::size_t side) -> std::optional<std::string> {
    try {
      return comparison.attempts.empty()
                 ? query::text_of_file(comparison.experiments[side], std::nullopt, difference.name)
                 : query::text_of_file(comparison.experiments.front(), comparison.attempts[side],
                                       difference.name);
    } catch (const Error& error) {
      print_error(error.what());
      comparison.status = exit_failure;
      return std::nullopt;
    }
  };
  std::optional<std::string> base;
  std::size_t from = 0;
  for (std::size_t side = 0; side < difference.values.size(); ++side) {
    const std::optional<std::string> text = difference.values[side] ? text_of(side) : std::nullopt;
    if (text && base && text != base)
      changes.push_back({from, side, query::changed_lines(*base, *text)});
    if (base) continue;
    base = text;
    from = side;
  }
  return changes;
}

void print_file_change(const Comparison& comparison, const std::string& name,
                       const FileChange& change) {
  constexpr std::size_t lines_on_screen_max = 40;
  const std::size_t shown =
      is_screen() ? std::min(change.lines.size(), lines_on_screen_max) : change.lines.size();
  print("\n");
  print_line(concat(name, ", from ", comparison.labels[change.from], " to ",
                    comparison.labels[change.to]));
  for (const query::ChangedLine& line : std::span(change.lines).first(shown)) {
    const std::string text = concat(line.is_added ? "+" : "-", line.number, ": ",
                                    line.text.substr(0, line.text.find('\n')));
    print(styled(store::escape_controls(text), line.is_added ? Style::green : Style::red) + "\n");
  }
  if (shown < change.lines.size())
    print_line(concat("and ", change.lines.size() - shown,
                      " more; use a pipe or --json to see all lines"));
}

Json json_of_difference(Comparison& comparison, const query::Difference& difference) {
  Json item{{"section", name_of(difference.section)}, {"name", difference.name}};
  for (const std::optional<Json>& value : difference.values)
    item["values"].push_back(value.value_or(Json()));
  for (const FileChange& change : file_changes(comparison, difference)) {
    for (const query::ChangedLine& line : change.lines) {
      item["lines"].push_back({{"side", change.to},
                               {"change", line.is_added ? "added" : "removed"},
                               {"line", line.number},
                               {"text", line.text}});
    }
  }
  return item;
}

/// Returns whether two cells are equal although their values are not, such as 1 and "1", or numbers
/// that round alike.
bool look_alike(std::span<const std::string> cells, const query::Difference& difference) {
  for (std::size_t side = 0; side < cells.size(); ++side) {
    const auto first =
        static_cast<std::size_t>(std::ranges::find(cells, cells[side]) - cells.begin());
    if (difference.values[first].value_or(Json()) != difference.values[side].value_or(Json()))
      return true;
  }
  return false;
}

void print_differences(const Comparison& comparison,
                       const std::vector<query::Difference>& differences) {
  std::vector<Row> rows{{"WHAT", "NAME"}};
  std::ranges::copy(comparison.labels, std::back_inserter(rows.front()));
  for (const query::Difference& difference : differences) {
    Row row{std::string(name_of(difference.section)), difference.name};
    for (const std::optional<Json>& value : difference.values) {
      const bool is_metric = difference.section == query::Section::metric;
      const bool is_null_parameter =
          value.has_value() && value->is_null() && difference.section != query::Section::run;
      if (is_null_parameter) {
        row.emplace_back("null");
      } else {
        row.push_back((is_metric ? rounded_cell_of : cell_of)(value.value_or(Json())));
      }
    }
    const bool needs_all_digits = look_alike(std::span(row).subspan(2), difference);
    for (std::size_t side = 0; needs_all_digits && side < difference.values.size(); ++side)
      row[side + 2] = store::dump(difference.values[side].value_or(Json()));
    rows.push_back(std::move(row));
  }
  TableLayout layout(rows, Heading::first_row);
  for (const Row& row : rows) layout.print_row(row, 2);
}

}  // namespace

int diff(const std::string& store_path, const DiffArguments& arguments) {
  if (arguments.keys.size() > 1 && !arguments.attempts.empty())
    throw UsageError("--attempts compares the attempts of one experiment; name only one");
  const store::Store store = existing_store(store_path);
  Comparison comparison = arguments.keys.size() == 1
                              ? compare_attempts(find_folder(store, arguments.keys.front()),
                                                 split_at_commas(arguments.attempts))
                              : compare_experiments(store, arguments.keys);
  const std::vector<query::Difference> differences = query::differences_among(comparison.fields);
  if (arguments.as_json) {
    Json items = Json::array();
    for (const query::Difference& difference : differences)
      items.push_back(json_of_difference(comparison, difference));
    print(store::dump({{"sides", comparison.sides}, {"differences", items}}) + "\n");
  } else if (differences.empty()) {
    print_error("nothing differs");
  } else {
    print_differences(comparison, differences);
    for (const query::Difference& difference : differences) {
      for (const FileChange& change : file_changes(comparison, difference))
        print_file_change(comparison, difference.name, change);
    }
  }
  return comparison.status;
}

}  // namespace waypost::cli
