#include <algorithm>

#include "store/metadata.hpp"
#include "store/text.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/table.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/query/differences.hpp"

namespace waypost::cli {
namespace {

using store::Json;

struct Comparison {
  Row labels;
  /// What `--json` says of each side.
  Json sides = Json::array();
  std::vector<query::Facts> facts;
  int status = all_done;
};

/// Indexes into the experiment's. Of attempts that share a number, the lowest rank's.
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

Comparison compare_attempts(const store::Path& folder, const std::vector<std::string>& numbers) {
  store::Experiment experiment(folder);
  Comparison comparison;
  for (const std::size_t index : attempts_to_compare(experiment, numbers)) {
    const std::uint64_t number = experiment.attempts()[index].number;
    comparison.labels.push_back(store::concat("attempt ", number));
    comparison.sides.push_back({{"key", experiment.key()}, {"attempt", number}});
    comparison.facts.push_back(query::facts_of(experiment, index));
  }
  if (comparison.facts.size() < 2)
    throw Error(
        ErrorKind::not_found,
        "one launch has nothing to differ from; name another experiment, or two --attempts");
  comparison.status = report_problems(experiment);
  return comparison;
}

Comparison compare_experiments(const store::Store& store,
                               const std::vector<std::string>& references) {
  Comparison comparison;
  for (const std::string& reference : references) {
    store::Experiment experiment(folders_of(store, {reference}).front());
    const std::string name = store::Metadata(experiment.history()).name;
    const bool is_telling = !name.empty() && std::ranges::count(comparison.labels, name) == 0;
    comparison.labels.push_back(is_telling ? name : experiment.key().substr(0, 8));
    comparison.sides.push_back({{"key", experiment.key()}, {"name", store::text_or_null(name)}});
    comparison.facts.push_back(query::facts_of(experiment));
    comparison.status |= report_problems(experiment);
  }
  return comparison;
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
    // Such as 1 and "1", or numbers that round alike.
    const bool look_alike = std::equal(row.begin() + 3, row.end(), row.begin() + 2);
    for (std::size_t side = 0; look_alike && side < difference.values.size(); ++side)
      row[side + 2] = store::dump(difference.values[side].value_or(Json()));
    rows.push_back(std::move(row));
  }
  print_table(rows);
}

}  // namespace

int diff(const std::string& store_path, const DiffArguments& arguments) {
  if (arguments.keys.size() > 1 && !arguments.attempts.empty())
    throw UsageError("--attempts compares those of one experiment; name only that");
  const store::Store store = existing_store(store_path);
  const Comparison comparison = arguments.keys.size() == 1
                                    ? compare_attempts(folders_of(store, arguments.keys).front(),
                                                       split_at_commas(arguments.attempts))
                                    : compare_experiments(store, arguments.keys);
  const std::vector<query::Difference> differences = query::differences_among(comparison.facts);
  if (arguments.as_json) {
    Json items = Json::array();
    for (const query::Difference& difference : differences) {
      Json values = Json::array();
      for (const std::optional<Json>& value : difference.values)
        values.push_back(value.value_or(Json()));
      items.push_back({{"section", name_of(difference.section)},
                       {"name", difference.name},
                       {"values", values}});
    }
    print(store::dump({{"sides", comparison.sides}, {"differences", items}}) + "\n");
  } else if (differences.empty()) {
    complain("nothing differs");
  } else {
    print_differences(comparison, differences);
  }
  return comparison.status;
}

}  // namespace waypost::cli
