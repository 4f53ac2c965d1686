#include "tools/query/differences.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/index/summary.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"

namespace waypost::query {
namespace {

using store::concat;
using store::Json;

std::string size_and_hash(std::uint64_t bytes, std::string_view hash) {
  return concat(hash.substr(0, 8), " (", store::format_bytes(bytes), ")");
}

void add_detail(ComparableFields& facts, const std::string& name, const Json& value) {
  constexpr std::size_t text_bytes_max = 400;
  if (value.is_object()) {
    for (const auto& [inner, item] : value.items()) {
      if (inner != "pid") add_detail(facts, concat(name, ".", inner), item);
    }
  } else if (value.is_array() && name.ends_with("packages")) {
    for (const Json& item : value) {
      const std::string text = item.is_string() ? item.get<std::string>() : store::dump(item);
      const std::size_t equals = std::min(text.find('='), text.size());
      facts[{Section::package, text.substr(0, equals)}] =
          text.substr(std::min(text.find_first_not_of('=', equals), text.size()));
    }
  } else {
    const std::string text = store::dump(value);
    facts[{Section::environment, name}] =
        text.size() <= text_bytes_max ? value
                                      : Json(size_and_hash(text.size(), store::content_hash(text)));
  }
}

/// The last of each name. Pictures and the like, which are logged at a step, always differ.
std::map<std::string, const store::HistoryEvent*> compared_files(
    const store::Experiment& experiment, std::optional<std::size_t> attempt) {
  std::map<std::string, const store::HistoryEvent*> files;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.kind == store::EventKind::file && attempt.value_or(event.attempt) == event.attempt &&
        !store::optional_field<std::int64_t>(event.body, "step"))
      files[event.body.at("name")] = &event;
  }
  return files;
}

void add_files(ComparableFields& facts, const store::Experiment& experiment,
               std::optional<std::size_t> attempt) {
  for (const auto& [name, event] : compared_files(experiment, attempt)) {
    facts[{Section::file, name}] = size_and_hash(
        event->body.at("bytes"), event->body.at("hash").get_ref<const std::string&>());
  }
}

/// A metric's name alone means its lowest rank, which comes first.
void add_metric(ComparableFields& facts, const std::string& name, int rank, const Json& last) {
  const bool is_lowest = !facts.contains({Section::metric, name});
  facts[{Section::metric, is_lowest ? name : store::with_rank(name, rank)}] = last;
}

void add_last_values(ComparableFields& facts, store::Experiment& experiment, std::size_t attempt) {
  for (const auto& [key, name] : store::named_series(experiment.history())) {
    if (store::is_system_metric(key) || key.rank != experiment.attempts()[attempt].rank) continue;
    store::SeriesStatistics statistics;
    store::for_each_block_with_steps(
        experiment, key, store::Times::left_out,
        [&](const store::ChunkRef& piece) { return piece.attempt != attempt; },
        [&](const store::PointBlock& block) {
          if (block.attempt == attempt) statistics.add(block);
        });
    if (statistics.last)
      facts[{Section::metric, name}] = last_value_of(statistics, experiment.history());
  }
}

}  // namespace

std::string_view name_of(Section section) {
  constexpr std::array<std::string_view, 7> names{"run",     "parameter", "other", "environment",
                                                  "package", "file",      "metric"};
  return names.at(static_cast<std::size_t>(section));
}

ComparableFields facts_of(store::Experiment& experiment) {
  const store::Metadata metadata(experiment.history());
  const Json summary = to_json(summarize(experiment, ScanDepth::chunks, {}));
  ComparableFields facts;
  for (const char* name : {"project", "state", "error", "tags"})
    facts[{Section::run, name}] = summary.at(name);
  for (const auto& [name, value] : summary.at("params").items())
    facts[{Section::parameter, name}] = value;
  for (const auto& [name, value] : metadata.others) facts[{Section::other, name}] = value;
  for (const auto& [topic, value] : metadata.details) add_detail(facts, topic, value);
  add_files(facts, experiment, std::nullopt);
  Json& last_step = facts[{Section::run, "last step"}];
  for (const Json& metric : summary.at("metrics")) {
    last_step = std::max(last_step, metric.at("last_step"));
    if (!store::is_system_metric({metric.at("name").get<std::string>()}))
      add_metric(facts, metric.at("metric"), metric.at("rank"), metric.at("last"));
  }
  return facts;
}

ComparableFields facts_of(store::Experiment& experiment, std::size_t attempt) {
  const Json summary =
      to_json(summarize(experiment, ScanDepth::chunks, {})).at("attempts").at(attempt);
  ComparableFields facts;
  for (const char* name :
       {"role", "rank", "state", "error", "host", "slurm_job", "first_step", "last_step"})
    facts[{Section::run, name}] = summary.at(name);
  for (const store::HistoryEvent& event : experiment.history().events) {
    const Json& body = event.body;
    if (event.attempt > attempt) continue;
    if (event.kind == store::EventKind::other)
      facts[{Section::other, body.at("name")}] = body.at("value");
    if (event.kind == store::EventKind::detail && event.attempt == attempt)
      add_detail(facts, body.at("topic"), body.at("value"));
    if (event.kind != store::EventKind::params) continue;
    for (const Json& entry : body.at("values"))
      facts[{Section::parameter, entry.at("name")}] = entry.at("value");
  }
  add_files(facts, experiment, attempt);
  add_last_values(facts, experiment, attempt);
  return facts;
}

std::optional<std::string> text_of_file(const store::Experiment& experiment,
                                        std::optional<std::size_t> attempt,
                                        const std::string& name) {
  constexpr std::uint64_t bytes_max = 4 * store::mebibyte;
  const store::LoggedFile file =
      store::logged_file(experiment, *compared_files(experiment, attempt).at(name));
  if (file.digest.bytes > bytes_max) return std::nullopt;
  if (!file.path.empty()) store::verify_file(file.path, file.digest);
  std::string text =
      file.path.empty() ? experiment.data_of(*file.event) : store::read_file(file.path, bytes_max);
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
