// The part of `waypost._native` that reads experiments back, for waypost/_reading.py. Structured
// results cross as JSON text, and points as NumPy arrays. Every call keeps the GIL, because a
// `store::Experiment` is for one thread at a time.
#include <nanobind/ndarray.h>

#include <cmath>
#include <memory>

#include "agent/python/bindings.hpp"
#include "agent/start/run_config.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/record.hpp"
#include "store/gc/editing.hpp"
#include "store/index/index.hpp"
#include "store/index/resolve.hpp"
#include "store/index/series_index.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::python {
namespace {

using store::Experiment;

/// The object behind `_native.Experiment`. It holds no file open between calls, so that a program
/// can keep any number of them.
struct OpenExperiment {
  explicit OpenExperiment(const Path& folder)
      : experiment(std::make_unique<Experiment>(folder)), series(experiment->history()) {
    experiment->segments().close_files();
  }
  OpenExperiment(const OpenExperiment&) = delete;
  OpenExperiment& operator=(const OpenExperiment&) = delete;

  std::unique_ptr<Experiment> experiment;
  store::SeriesIndex series;
};

/// Hands a vector to NumPy without copying it. The array owns the memory.
template <typename Number>
nb::object array_of(std::vector<Number> numbers) {
  auto held = std::make_unique<std::vector<Number>>(std::move(numbers));
  const nb::capsule owner(
      held.get(), [](void* vector) noexcept { delete static_cast<std::vector<Number>*>(vector); });
  std::vector<Number>& owned = *held.release();
  // This gives an empty array a pointer that is not null.
  owned.reserve(1);
  return nb::cast(nb::ndarray<nb::numpy, Number, nb::ndim<1>>(owned.data(), {owned.size()}, owner));
}

/// Returns the summary as JSON, with `others` and each metric's `is_system` added. No point is
/// read, so the metrics have no statistics.
std::string summary_of(const OpenExperiment& opened) {
  Experiment& experiment = *opened.experiment;
  const store::Metadata metadata(experiment.history());
  Json json = to_json(summarize(experiment, metadata, store::ScanDepth::names));
  experiment.segments().close_files();
  json["others"] = metadata.others;
  for (std::size_t index = 0; index < opened.series.all().size(); ++index)
    json["metrics"][index]["is_system"] = store::is_system_metric(opened.series.all()[index].key);
  return store::dump(json);
}

store::Store existing_store(const Path& chosen) {
  store::Store found = agent::store_of_program(chosen, store::Settings());
  found.require();
  return found;
}

/// Returns each experiment's project from the index. One that cannot be opened is left out.
std::map<std::string, std::string> projects_by_key(const Path& chosen) {
  std::map<std::string, std::string> projects;
  store::for_each_summary(existing_store(chosen), [&](const store::Summary& summary) {
    projects[summary.key] = summary.project;
  });
  return projects;
}

std::vector<std::string> resolve_all(std::vector<std::string> references, const Path& chosen) {
  const store::Store found = existing_store(chosen);
  store::Resolver resolver(found);
  for (std::string& reference : references) reference = resolver.resolve(reference);
  return references;
}

/// Returns the numbers in the default view of the series with these indexes, as six arrays: how
/// many each series has, and then for all of them together the steps, whether the step is missing,
/// the epochs, the values and the times.
nb::tuple points_of(const OpenExperiment& opened, const std::vector<std::size_t>& indexes) {
  std::vector<std::int64_t> counts;
  std::vector<std::int64_t> steps;
  std::vector<std::uint8_t> lacks_step;
  std::vector<double> epochs;
  std::vector<double> values;
  std::vector<std::int64_t> times;
  for (const std::size_t index : indexes) {
    std::int64_t& count = counts.emplace_back();
    store::OrderedPoints points(opened.experiment->cursor(opened.series.all().at(index).key));
    while (const store::Point* const point = points.next()) {
      if (point->has(store::is_text)) continue;
      ++count;
      steps.push_back(point->step);
      lacks_step.push_back(point->has(store::has_step) ? 0 : 1);
      epochs.push_back(point->has(store::has_epoch) ? point->epoch : std::nan(""));
      values.push_back(point->value);
      times.push_back(point->time_ms);
    }
  }
  opened.experiment->segments().close_files();
  return nb::make_tuple(array_of(std::move(counts)), array_of(std::move(steps)),
                        array_of(std::move(lacks_step)), array_of(std::move(epochs)),
                        array_of(std::move(values)), array_of(std::move(times)));
}

/// Returns, for each experiment, the indexes of the series that `name` means, lowest rank first.
std::vector<std::vector<std::size_t>> find_in_each(
    const std::vector<const OpenExperiment*>& experiments, const std::string& name) {
  store::SeriesLookup lookup(name);
  for (const OpenExperiment* const one : experiments) lookup.consider(one->series.candidates(name));
  if (!lookup.is_known()) {
    // The error's suggestion needs all names.
    for (const OpenExperiment* const one : experiments) lookup.consider(one->series.all());
  }
  lookup.require();
  std::vector<std::vector<std::size_t>> found;
  for (const OpenExperiment* const one : experiments) {
    std::vector<std::size_t>& indexes = found.emplace_back();
    const std::vector<store::NamedSeries> candidates = one->series.candidates(name);
    for (const store::NamedSeries* const series : lookup.find(candidates))
      indexes.push_back(one->series.position_of(series->key));
  }
  return found;
}

nb::object checkpoint_tuple(const Experiment& experiment, const store::StoredCheckpoint& chosen) {
  const store::StoredCheckpoint found =
      store::with_copies_of_other_ranks(chosen, experiment, store::verify_shard);
  std::vector<Path> shards;
  shards.reserve(found.shards.size());
  for (const store::StoredCheckpoint::Shard& shard : found.shards) shards.push_back(shard.path);
  return nb::make_tuple(found.step, shards.front(), shards);
}

nb::object newest_intact_checkpoint(const Experiment& experiment, std::int64_t step_max) {
  const auto found = store::intact_checkpoint_up_to(experiment, step_max, warn);
  return found ? checkpoint_tuple(experiment, *found) : nb::none();
}

nb::object best_checkpoint(const OpenExperiment& opened) {
  const std::vector<store::StoredCheckpoint> all = store::list_checkpoints(*opened.experiment);
  const store::StoredCheckpoint* const best = store::the_best_checkpoint(all);
  if (best == nullptr) return nb::none();
  store::verify_checkpoint(*best);
  return checkpoint_tuple(*opened.experiment, *best);
}

/// Returns a JSON array with the fields of Python's `File` for each logged file and link.
std::string files_of(const OpenExperiment& opened) {
  Json files = Json::array();
  for (const store::LoggedFile& file : store::logged_files(*opened.experiment)) {
    files.push_back(Json::array({file.label.name, store::value_or_null(file.label.step),
                                 store::text_or_null(file.label.type), file.digest.bytes,
                                 store::text_or_null(file.uri), file.label.metadata}));
  }
  opened.experiment->segments().close_files();
  return store::dump(files);
}

nb::bytes read_named_file(const OpenExperiment& opened, std::string_view name,
                          std::optional<std::int64_t> step) {
  const Experiment& experiment = *opened.experiment;
  const std::string bytes =
      store::read_logged_file(experiment, store::find_logged_file(experiment, name, step));
  experiment.segments().close_files();
  return nb::bytes(bytes.data(), bytes.size());
}

bool edit_by_key(std::string_view key, const Path& chosen, std::string_view json) {
  return store::edit_experiment(Experiment(existing_store(chosen).folder_of(key)),
                                store::EditEvent::decode(store::parse_json(json)));
}

}  // namespace

void bind_reader(nb::module_& module) {
  module.def("keys", [](const Path& chosen) { return existing_store(chosen).keys(); });
  module.def("store_root", [](const Path& chosen) { return existing_store(chosen).root(); });
  module.def("find_artifact", [](std::string_view reference, const Path& chosen) {
    return artifact_fields(find_artifact(reference, chosen));
  });
  module.def("edit", edit_by_key);
  module.def("resolve", resolve_all);
  module.def("projects", projects_by_key);
  module.def("find_series", find_in_each);
  module.def("find_nested", [](std::string_view json, std::string_view name) {
    const Json whole = store::parse_stored_json(json);
    const Json* const found = store::find_nested(whole, name);
    return found == nullptr ? std::nullopt : std::optional(store::dump(*found));
  });
  module.def("suggestion_for", [](std::string_view name, const std::vector<std::string>& known) {
    return store::suggestion_for(name, {known.begin(), known.end()});
  });
  nb::class_<OpenExperiment>(module, "Experiment")
      .def("__init__",
           [](OpenExperiment* self, std::string_view reference, const Path& chosen) {
             const store::Store found = existing_store(chosen);
             new (self) OpenExperiment(found.folder_of(found.resolve(reference)));
           })
      .def("summary", summary_of)
      .def("require_whole",
           [](const OpenExperiment& self) {
             store::require_whole(*self.experiment, "pass partial=True to read that part");
           })
      .def("problems",
           [](const OpenExperiment& self) {
             std::vector<std::string> problems = self.experiment->problems();
             for (std::string& problem : problems) problem = store::escape_controls(problem);
             return problems;
           })
      .def(
          "curve",
          [](const OpenExperiment& self, std::string_view name,
             const std::optional<std::string>& context, std::optional<int> rank) {
            Experiment& experiment = *self.experiment;
            Curve curve = experiment.curve(self.series.find(name, context, rank));
            experiment.segments().close_files();
            return nb::make_tuple(array_of(std::move(curve.steps)),
                                  array_of(std::move(curve.values)));
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def("points", points_of)
      .def("files", files_of)
      .def("read_file", read_named_file, nb::arg(), nb::arg().none())
      .def("best_checkpoint", best_checkpoint)
      .def("last_checkpoint", [](const OpenExperiment& self, std::int64_t step_max) {
        return newest_intact_checkpoint(*self.experiment, step_max);
      });
}

}  // namespace waypost::python
