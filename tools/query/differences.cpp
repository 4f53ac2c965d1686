#include "tools/query/differences.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/index/summary.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::query {
namespace {

std::string size_and_hash(std::uint64_t bytes, std::string_view hash) {
  return concat(hash.substr(0, 8), " (", store::format_bytes(bytes), ")");
}

/// Flattens a detail into dotted names. A process id is left out, because it always differs.
void add_detail(ComparableFields& fields, const std::string& name, const Json& value) {
  constexpr std::size_t text_bytes_max = 400;
  if (value.is_object()) {
    for (const auto& [inner, item] : value.items()) {
      if (inner != "pid") add_detail(fields, concat(name, ".", inner), item);
    }
  } else if (value.is_array() && name.ends_with("packages")) {
    for (const Json& item : value) {
      const std::string text = item.is_string() ? item.get<std::string>() : store::dump(item);
      const std::size_t equals = std::min(text.find('='), text.size());
      fields[{Section::package, text.substr(0, equals)}] =
          text.substr(std::min(text.find_first_not_of('=', equals), text.size()));
    }
  } else {
    const std::string text = store::dump(value);
    fields[{Section::environment, name}] =
        text.size() <= text_bytes_max ? value
                                      : Json(size_and_hash(text.size(), store::content_hash(text)));
  }
}

void add_parameters_and_others(ComparableFields& fields, const store::Metadata& metadata) {
  for (const auto& [name, values] : metadata.parameters)
    fields[{Section::parameter, name}] = values.back().value;
  for (const auto& [name, value] : metadata.others) fields[{Section::other, name}] = value;
}

/// Returns the last file of each name. Files that are logged at a step, such as pictures, are left
/// out, because they always differ.
std::map<std::string, store::HistoryEvent> compared_files(const store::Experiment& experiment,
                                                          std::optional<std::size_t> attempt) {
  std::map<std::string, store::HistoryEvent> files;
  experiment.for_each_event(store::EventGroup::files, [&](const store::HistoryEvent& event) {
    if (event.kind == store::EventKind::file && attempt.value_or(event.attempt) == event.attempt &&
        !store::optional_field<std::int64_t>(event.body(), "step"))
      files[event.body().at("name")] = event;
  });
  return files;
}

void add_files(ComparableFields& fields, const store::Experiment& experiment,
               std::optional<std::size_t> attempt) {
  for (const auto& [name, event] : compared_files(experiment, attempt)) {
    fields[{Section::file, name}] = size_and_hash(
        event.body().at("bytes"), event.body().at("hash").get_ref<const std::string&>());
  }
}

/// Adds a metric's last value. Call this with the lowest rank first, since that gets the plain
/// name.
void add_metric(ComparableFields& fields, const std::string& name, int rank, const Json& last) {
  const bool is_lowest = !fields.contains({Section::metric, name});
  fields[{Section::metric, is_lowest ? name : store::with_rank(name, rank)}] = last;
}

void add_last_values(ComparableFields& fields, store::Experiment& experiment, std::size_t attempt) {
  for (const auto& [key, name] : store::named_series(experiment.history())) {
    if (store::is_system_metric(key) || key.rank != experiment.attempts()[attempt].rank) continue;
    store::SeriesStatistics statistics;
    store::for_each_block_with_steps(
        experiment, key, store::Times::left_out,
        [&](const store::ChunkRef& chunk) { return chunk.attempt != attempt; },
        [&](const store::PointBlock& block) {
          if (block.attempt == attempt) statistics.add(block);
        });
    if (statistics.last)
      fields[{Section::metric, name}] = store::last_value_of(statistics, experiment.history());
  }
}

}  // namespace

std::string_view name_of(Section section) {
  constexpr std::array<std::string_view, 7> names{"run",     "parameter", "other", "environment",
                                                  "package", "file",      "metric"};
  return names.at(static_cast<std::size_t>(section));
}

ComparableFields comparable_fields_of(store::Experiment& experiment) {
  const store::Metadata metadata(experiment.history());
  const Json summary = to_json(summarize(experiment, metadata, store::ScanDepth::chunks));
  ComparableFields fields;
  for (const char* name : {"project", "state", "error", "tags"})
    fields[{Section::run, name}] = summary.at(name);
  add_parameters_and_others(fields, metadata);
  for (const auto& [topic, value] : metadata.details) add_detail(fields, topic, value);
  add_files(fields, experiment, std::nullopt);
  Json& last_step = fields[{Section::run, "last step"}];
  for (const Json& metric : summary.at("metrics")) {
    last_step = std::max(last_step, metric.at("last_step"));
    if (!store::is_system_metric({metric.at("name").get<std::string>()}))
      add_metric(fields, metric.at("metric"), metric.at("rank"), metric.at("last"));
  }
  return fields;
}

ComparableFields comparable_fields_of(store::Experiment& experiment, std::size_t attempt) {
  const store::Metadata metadata(experiment.history(), attempt);
  const Json summary =
      to_json(summarize(experiment, metadata, store::ScanDepth::chunks)).at("attempts").at(attempt);
  ComparableFields fields;
  for (const char* name :
       {"role", "rank", "state", "error", "host", "slurm_job", "first_step", "last_step"})
    fields[{Section::run, name}] = summary.at(name);
  for (std::size_t earlier = 0; earlier <= attempt; ++earlier)
    add_parameters_and_others(fields, store::Metadata(experiment.history(), earlier));
  for (const auto& [topic, value] : metadata.details) add_detail(fields, topic, value);
  add_files(fields, experiment, attempt);
  add_last_values(fields, experiment, attempt);
  return fields;
}

std::optional<std::string> text_of_file(const store::Experiment& experiment,
                                        std::optional<std::size_t> attempt,
                                        const std::string& name) {
  constexpr std::uint64_t bytes_max = 4 * store::mebibyte;
  const store::LoggedFile file =
      store::logged_file(experiment, compared_files(experiment, attempt).at(name));
  if (file.digest.bytes > bytes_max) return std::nullopt;
  std::string text = store::read_logged_file(experiment, file);
  experiment.segments().close_files();
  if (!store::is_utf8(text) || text.find('\0') != std::string::npos) return std::nullopt;
  return text;
}

std::vector<Difference> differences_among(const std::vector<ComparableFields>& sides) {
  std::set<ComparableFields::key_type> names;
  for (const ComparableFields& side : sides) {
    for (const auto& [name, value] : side) names.insert(name);
  }
  std::vector<Difference> differences;
  for (const ComparableFields::key_type& name : names) {
    Difference difference{name.first, name.second, {}};
    for (const ComparableFields& side : sides) {
      difference.values.emplace_back();
      if (const auto found = side.find(name); found != side.end())
        difference.values.back().emplace(found->second);
    }
    const auto differ = [](const std::optional<Json>& left, const std::optional<Json>& right) {
      return left.has_value() != right.has_value() || (left.has_value() && *left != *right);
    };
    if (std::ranges::adjacent_find(difference.values, differ) != difference.values.end())
      differences.push_back(std::move(difference));
  }
  return differences;
}

}  // namespace waypost::query
