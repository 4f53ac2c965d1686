#include "tools/query/compare/groups.hpp"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/index/index.hpp"
#include "store/read/labels.hpp"

namespace waypost::query {
namespace {

using Runs = std::vector<store::Summary>;

constinit const store::Regex seed_name =
    R"((?x) (?: (?<![[:alpha:]]) (?i: seed | random_state ) | (?<=[a-z]) Seed ) (?![a-z]))";
/// Parameters with these names say where a run writes or what it is called, and not how it trains.
constinit const store::Regex run_identifier_name = R"((?ix) \A (?! .* (?: model | data | tokeniz ))
    (?: .* [._/-] )? (?: \w* dir | directory | folder | out | output | id | uuid | port | timestamp
                       | (?: run | job | exp | experiment | trial ) [._-]? name
                       | (?: out | output | save | log | checkpoint | ckpt ) [._-]? (?: path | file ) ) \z)";

/// Reads the summaries, oldest first. Each keeps only the metrics that a field may mean, so that a
/// large store needs little memory.
Runs read_runs(const store::Store& store, const std::vector<std::string>& keys,
               const std::vector<Field*>& fields, std::vector<std::string>& problems) {
  const std::set<std::string_view> wanted(keys.begin(), keys.end());
  Runs runs;
  const auto take = [&](const store::Summary& summary) {
    // An experiment that has logged nothing, such as one that only holds artifacts, is no run.
    const bool is_run =
        !summary.is_archived && !(summary.metrics.empty() && summary.params.empty());
    if (keys.empty() ? !is_run : !wanted.contains(summary.key)) return;
    for (Field* const field : fields) field->consider(summary);
    store::Summary& kept = runs.emplace_back(summary);
    std::erase_if(kept.metrics, [&](const store::MetricSummary& metric) {
      return std::ranges::none_of(fields, [&](const Field* field) {
        return field->text().find(metric.key.name) != std::string::npos;
      });
    });
    kept.metrics.shrink_to_fit();
    std::ranges::copy(summary.problems, std::back_inserter(problems));
  };
  for (std::string& failure : store::for_each_summary(store, take)) {
    if (keys.empty() || wanted.contains(failure.substr(0, failure.find(':'))))
      problems.push_back(std::move(failure));
  }
  std::ranges::sort(runs, {}, [](const auto& one) { return std::tie(one.created_ms, one.key); });
  return runs;
}

/// Returns each run's value as text, in which equal values are spelt alike.
std::vector<std::string> spelt_values(const Field& field, const Runs& runs) {
  std::vector<std::string> values;
  values.reserve(runs.size());
  for (const store::Summary& run : runs) values.push_back(json_text_of(field.of(run)));
  return values;
}

std::size_t distinct_count(const std::vector<std::string>& values) {
  return std::set(values.begin(), values.end()).size();
}

/// A parameter such as `output_dir` differs from seed to seed, and would keep them all apart. It is
/// ignored if that leaves no two runs with the same seed in one group.
std::vector<Field> fields_but_the_seed(const Runs& runs) {
  std::set<std::string> names;
  for (const store::Summary& run : runs) {
    for (const store::Parameter& parameter : run.params) names.insert(parameter.name);
  }
  std::vector<Field> settings;
  std::vector<Field> identifiers;
  std::vector<std::string> settings_with_seeds(runs.size());
  for (const std::string& name : names) {
    Field field("param:" + name);
    for (const store::Summary& run : runs) field.consider(run);
    const std::vector<std::string> values = spelt_values(field, runs);
    const std::size_t distinct = distinct_count(values);
    if (distinct == 1) continue;
    if (distinct == runs.size() && !seed_name.find(name) && run_identifier_name.find(name)) {
      identifiers.push_back(field);
      continue;
    }
    for (std::size_t index = 0; index < runs.size(); ++index)
      settings_with_seeds[index] += values[index] + "\n";
    if (!seed_name.find(name)) settings.push_back(field);
  }
  // A seed that was run again because it had not finished is still the same setting.
  std::vector<std::string> finished;
  for (std::size_t index = 0; index < runs.size(); ++index) {
    if (runs[index].state == State::finished || runs[index].state == State::running)
      finished.push_back(settings_with_seeds[index]);
  }
  if (distinct_count(finished) < finished.size())
    std::ranges::move(identifiers, std::back_inserter(settings));
  return settings;
}

Group::Cell cell_of(const Field& column, const std::vector<const store::Summary*>& members) {
  std::vector<double> numbers;
  for (const store::Summary* const run : members) {
    const FieldValue value = column.of(*run);
    if (std::holds_alternative<std::monostate>(value)) continue;
    const std::optional<double> amount = amount_of(value);
    if (!amount) {
      throw Error(ErrorKind::invalid,
                  concat(store::in_quotes(column.text()), " has no mean, since it is ",
                         store::in_quotes(text_of(value)), " in ",
                         store::experiment_label(run->name, run->key), "; group by it instead"));
    }
    numbers.push_back(*amount);
  }
  if (numbers.empty()) return {};
  return {numbers.size(), MeanAndDeviation(numbers)};
}

Group group_of(const std::vector<const store::Summary*>& members,
               const std::vector<Field>& columns) {
  Group group;
  for (const store::Summary* const run : members) {
    group.keys.push_back(run->key);
    const bool is_diverged =
        run->health.kind == store::Health::Kind::diverged ||
        std::ranges::any_of(columns, [&](const Field& one) { return one.has_diverged(*run); });
    group.diverged += is_diverged ? 1U : 0U;
    group.unfinished += !is_diverged && run->state != State::finished ? 1U : 0U;
  }
  for (const Field& column : columns) group.cells.push_back(cell_of(column, members));
  return group;
}

std::vector<Group> groups_of_one(const Runs& runs, const std::vector<Field>& columns) {
  std::map<std::string_view, int> name_counts;
  for (const store::Summary& run : runs) ++name_counts[run.name];
  std::vector<Group> groups;
  for (const store::Summary& run : runs) {
    Group& group = groups.emplace_back(group_of({&run}, columns));
    const bool is_name_enough = !run.name.empty() && name_counts[run.name] == 1;
    group.label = is_name_enough ? run.name : store::experiment_label(run.name, run.key);
    group.values = {group.label};
  }
  return groups;
}

std::vector<Group> groups_by(const std::vector<Field>& fields,
                             const std::vector<std::string>& names, const Runs& runs,
                             const std::vector<Field>& columns) {
  std::map<std::string, std::vector<const store::Summary*>> members_by_values;
  for (const store::Summary& run : runs) {
    std::string values;
    for (const Field& field : fields) values += json_text_of(field.of(run)) + "\n";
    members_by_values[values].push_back(&run);
  }
  std::vector<Group> groups;
  for (const auto& members : std::views::values(members_by_values)) {
    Group& group = groups.emplace_back(group_of(members, columns));
    for (std::size_t index = 0; index < fields.size(); ++index) {
      group.values.push_back(fields[index].of(*members.front()));
      group.label +=
          concat(index == 0 ? "" : ", ", names[index], "=", text_of(group.values.back()));
    }
    if (fields.empty()) group.label = "all";
  }
  return groups;
}

/// NaN has no place in an order, so it sorts as an absent value does: last.
FieldValue sortable(const FieldValue& value) {
  const auto* const number = std::get_if<double>(&value);
  return number != nullptr && std::isnan(*number) ? FieldValue(std::monostate()) : value;
}

void sort_groups(Comparison& comparison, const std::vector<Field>& columns,
                 const std::string& sort) {
  const auto index_in = [&](const std::vector<std::string>& names) {
    return static_cast<std::size_t>(std::ranges::find(names, sort) - names.begin());
  };
  const std::size_t value = index_in(comparison.group_by);
  std::size_t column = index_in(comparison.columns);
  if (sort.empty() && !columns.empty() && columns.front().better()) column = 0;
  if (!sort.empty() && value == comparison.group_by.size() && column == columns.size()) {
    throw Error(ErrorKind::invalid, concat("the table has no column ", store::in_quotes(sort),
                                           " to sort by; name one as it is given"));
  }
  const auto place_of = [&](const Group& group) {
    std::vector<FieldValue> place{group.diverged > 0 ? 1.0 : 0.0};
    if (column < columns.size()) {
      const double sign = columns[column].better() == store::Better::higher ? -1 : 1;
      const std::optional<MeanAndDeviation>& figures = group.cells[column].figures;
      place.push_back(figures ? sortable(sign * figures->mean) : std::monostate());
    } else if (value < group.values.size()) {
      place.push_back(sortable(group.values[value]));
    }
    std::ranges::transform(group.values, std::back_inserter(place), sortable);
    return place;
  };
  std::ranges::stable_sort(comparison.groups, {}, place_of);
}

}  // namespace

Comparison compare(const store::Store& store, const ComparisonRequest& request) {
  Comparison comparison;
  std::vector<Field> fields;
  std::vector<Field> columns;
  for (const std::string& name : request.group_by) {
    if (name == all_but_seed || std::ranges::count(comparison.group_by, name) > 0) continue;
    // A logged schedule such as `lr` must not stand in for a parameter that is named otherwise.
    fields.emplace_back(
        name, find_builtin_column(name) == nullptr ? Field::Kind::param : Field::Kind::any);
    comparison.group_by.push_back(name);
  }
  for (const std::string& name : request.columns) {
    if (std::ranges::count(comparison.columns, name) > 0) continue;
    columns.emplace_back(name);
    comparison.columns.push_back(name);
  }
  std::vector<Field*> every_field;
  for (std::vector<Field>* const some : {&fields, &columns}) {
    for (Field& field : *some) every_field.push_back(&field);
  }
  const Runs runs = read_runs(store, request.keys, every_field, comparison.problems);
  if (runs.empty()) return comparison;
  for (const Field* const field : every_field) field->require();
  if (std::ranges::count(request.group_by, all_but_seed) > 0) {
    for (Field& field : fields_but_the_seed(runs)) {
      std::string name = field.text().substr(field.text().find(':') + 1);
      if (find_builtin_column(name) != nullptr) name = field.text();
      if (std::ranges::count(comparison.group_by, name) > 0) continue;
      comparison.group_by.push_back(name);
      fields.push_back(std::move(field));
    }
  }
  if (request.group_by.empty()) comparison.group_by = {"experiment"};
  comparison.groups = request.group_by.empty()
                          ? groups_of_one(runs, columns)
                          : groups_by(fields, comparison.group_by, runs, columns);
  sort_groups(comparison, columns, request.sort);
  return comparison;
}

std::string text_of(const FieldValue& value) {
  if (const auto* const text = std::get_if<std::string>(&value)) return *text;
  if (const auto* const number = std::get_if<double>(&value)) return store::format_double(*number);
  if (const auto* const time = std::get_if<Timestamp>(&value)) return store::format_time(time->ms);
  return std::holds_alternative<Seconds>(value) ? json_text_of(value) : "-";
}

Json values_json(const Comparison& comparison, const Group& group) {
  Json values = Json::object();
  for (std::size_t index = 0; index < group.values.size(); ++index) {
    const Json value = store::parse_stored_json(json_text_of(group.values[index]));
    values[comparison.group_by[index]] =
        value == "true" || value == "false" ? Json(value == "true") : value;
  }
  return values;
}

Json to_json(const Comparison& comparison) {
  Json rows = Json::array();
  for (const Group& group : comparison.groups) {
    Json row{{"group", values_json(comparison, group)},
             {"count", group.keys.size()},
             {"columns", Json::object()}};
    if (group.diverged > 0) row["diverged"] = group.diverged;
    if (group.unfinished > 0) row["unfinished"] = group.unfinished;
    for (std::size_t index = 0; index < group.cells.size(); ++index) {
      const auto& [count, figures] = group.cells[index];
      Json& cell =
          row["columns"][comparison.columns[index]] = {{"mean", nullptr}, {"std", nullptr}};
      if (figures) cell["mean"] = store::number_or_word(figures->mean);
      if (figures && count > 1) cell["std"] = store::number_or_word(figures->deviation);
      if (count != group.keys.size()) cell["count"] = count;
    }
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace waypost::query
