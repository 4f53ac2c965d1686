#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "agent/python/bindings.hpp"
#include "agent/start/run_config.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/record.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/experiment.hpp"
#include "store/read/metadata.hpp"
#include "store/read/series_names.hpp"
#include "store/read/series_order.hpp"
#include "store/read/store.hpp"

// These keep the GIL, since an `Experiment` is for one thread at a time.
namespace waypost::python {
namespace {

using store::Experiment;

/// It holds no file open between calls, so that a program can keep any number of them.
struct Opened {
  explicit Opened(const store::Path& folder)
      : experiment(std::make_unique<Experiment>(folder)),
        series(store::named_series(experiment->history())) {
    experiment->segments().close_files();
  }
  Opened(const Opened&) = delete;
  Opened& operator=(const Opened&) = delete;

  std::unique_ptr<Experiment> experiment;
  std::vector<store::NamedSeries> series;
};

/// Without a copy.
template <typename Number>
nb::object array_of(std::vector<Number> numbers) {
  auto held = std::make_unique<std::vector<Number>>(std::move(numbers));
  const nb::capsule owner(
      held.get(), [](void* vector) noexcept { delete static_cast<std::vector<Number>*>(vector); });
  std::vector<Number>& owned = *held.release();
  owned.reserve(1);
  return nb::cast(nb::ndarray<nb::numpy, Number, nb::ndim<1>>(owned.data(), {owned.size()}, owner));
}

std::string summary_of(const Opened& opened) {
  const Experiment& experiment = *opened.experiment;
  const store::Metadata metadata(experiment.history());
  store::Json params = store::Json::object();
  for (const auto& [name, values] : metadata.parameters) params[name] = values.back().value;
  store::Json series = store::Json::array();
  for (const auto& [key, name] : opened.series)
    series.push_back({name, key.context, key.rank, store::is_system_metric(key)});
  return store::dump({{"key", experiment.key()},
                      {"name", metadata.name},
                      {"project", experiment.origin().creator.project},
                      {"workspace", experiment.origin().creator.workspace},
                      {"state", store::name_of(experiment.state())},
                      {"error", experiment.history().status.error},
                      {"created", experiment.origin().created_ms},
                      {"tags", metadata.tags},
                      {"params", params},
                      {"others", metadata.others},
                      {"series", series}});
}

/// The numbers of the default view, with all that is known of each.
nb::tuple points_of(Experiment& experiment, const store::SeriesKey& key) {
  std::vector<std::int64_t> steps;
  std::vector<std::uint8_t> lacks_step;
  std::vector<double> epochs;
  std::vector<double> values;
  std::vector<std::int64_t> times;
  store::OrderedPoints points(experiment.cursor(key));
  while (const store::Point* const point = points.next()) {
    if (point->has(store::is_text)) continue;
    steps.push_back(point->step);
    lacks_step.push_back(point->has(store::has_step) ? 0 : 1);
    epochs.push_back(point->has(store::has_epoch) ? point->epoch : std::nan(""));
    values.push_back(point->value);
    times.push_back(point->time_ms);
  }
  experiment.segments().close_files();
  return nb::make_tuple(array_of(std::move(steps)), array_of(std::move(lacks_step)),
                        array_of(std::move(epochs)), array_of(std::move(values)),
                        array_of(std::move(times)));
}

/// For each experiment, the indexes of the series that the name means, lowest rank first.
std::vector<std::vector<std::ptrdiff_t>> find_in_each(const std::vector<const Opened*>& experiments,
                                                      const std::string& name) {
  store::SeriesLookup lookup(name);
  for (const Opened* const one : experiments) lookup.consider(one->series);
  lookup.require();
  std::vector<std::vector<std::ptrdiff_t>> found;
  for (const Opened* const one : experiments) {
    std::vector<std::ptrdiff_t>& indexes = found.emplace_back();
    for (const store::NamedSeries* const series : lookup.find(one->series))
      indexes.push_back(series - one->series.data());
  }
  return found;
}

nb::object newest_intact_checkpoint(const Experiment& experiment, std::int64_t step_max) {
  const auto found = store::intact_checkpoint_up_to(experiment, step_max, warn);
  if (!found) return nb::none();
  std::vector<store::Path> shards;
  shards.reserve(found->shards.size());
  for (const store::StoredCheckpoint::Shard& shard : found->shards) shards.push_back(shard.path);
  return nb::make_tuple(found->step, shards.front(), shards);
}

}  // namespace

void bind_reader(nb::module_& module) {
  module.def("keys", [](const store::Path& chosen) {
    const store::Store found = agent::store_of_program(chosen, store::Settings());
    found.require();
    return found.keys();
  });
  module.def("find_series", find_in_each);
  module.def("find_nested", [](std::string_view json, std::string_view name) {
    const store::Json whole = store::parse_stored_json(json);
    const store::Json* const found = store::find_nested(whole, name);
    return found == nullptr ? std::nullopt : std::optional(store::dump(*found));
  });
  module.def("suggestion_for", [](std::string_view name, const std::vector<std::string>& known) {
    return store::suggestion_for(name, {known.begin(), known.end()});
  });
  nb::class_<Opened>(module, "Experiment")
      .def("__init__",
           [](Opened* self, std::string_view reference, const store::Path& chosen) {
             const store::Store found = agent::store_of_program(chosen, store::Settings());
             new (self) Opened(found.folder_of(found.resolve(reference)));
           })
      .def("summary", summary_of)
      .def("require_whole",
           [](const Opened& self) {
             store::require_whole(*self.experiment, "pass partial=True to read that part");
           })
      .def("problems",
           [](const Opened& self) {
             std::vector<std::string> problems = self.experiment->problems();
             for (std::string& problem : problems) problem = store::escape_controls(problem);
             return problems;
           })
      .def(
          "curve",
          [](const Opened& self, std::string_view name, const std::optional<std::string>& context,
             std::optional<int> rank) {
            Experiment& experiment = *self.experiment;
            Curve curve =
                experiment.curve(store::find_series(experiment.history(), name, context, rank));
            experiment.segments().close_files();
            return nb::make_tuple(array_of(std::move(curve.steps)),
                                  array_of(std::move(curve.values)));
          },
          nb::arg(), nb::arg().none(), nb::arg().none())
      .def("points",
           [](const Opened& self, std::size_t index) {
             return points_of(*self.experiment, self.series.at(index).key);
           })
      .def("last_checkpoint", [](const Opened& self, std::int64_t step_max) {
        return newest_intact_checkpoint(*self.experiment, step_max);
      });
}

}  // namespace waypost::python
