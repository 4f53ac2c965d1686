#include <nanobind/ndarray.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "agent/python/bindings.hpp"
#include "store/checkpoints.hpp"
#include "store/experiment.hpp"
#include "store/metadata.hpp"
#include "store/record.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"

// These keep the GIL, since an `Experiment` is for one thread at a time.
namespace waypost::python {
namespace {

using store::Experiment;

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

std::string summary_of(const Experiment& experiment) {
  const store::Metadata metadata(experiment.history());
  store::Json params = store::Json::object();
  for (const auto& [name, values] : metadata.parameters) params[name] = values.back().value;
  store::Json series = store::Json::array();
  for (const auto& [key, pieces] : experiment.history().series)
    series.push_back({key.name, key.context, key.rank});
  return store::dump({{"key", experiment.key()},
                      {"name", metadata.name},
                      {"project", experiment.origin().creator.project},
                      {"workspace", experiment.origin().creator.workspace},
                      {"state", store::name_of(experiment.state())},
                      {"error", experiment.history().verdict.error},
                      {"created", experiment.origin().created_ms},
                      {"tags", metadata.tags},
                      {"params", params},
                      {"others", metadata.others},
                      {"series", series}});
}

/// The numbers of the default view, also those without a step.
nb::tuple points_of(Experiment& experiment, const std::string& name, const std::string& context,
                    int rank) {
  std::vector<std::int64_t> steps;
  std::vector<std::uint8_t> lacks_step;
  std::vector<double> epochs;
  std::vector<double> values;
  std::vector<std::int64_t> times;
  experiment.for_each_point({name, context, rank}, [&](const store::Point& point) {
    if (point.is_hidden || point.has(store::is_text)) return;
    steps.push_back(point.step);
    lacks_step.push_back(point.has(store::has_step) ? 0 : 1);
    epochs.push_back(point.has(store::has_epoch) ? point.epoch : std::nan(""));
    values.push_back(point.value);
    times.push_back(point.time_ms);
  });
  return nb::make_tuple(array_of(std::move(steps)), array_of(std::move(lacks_step)),
                        array_of(std::move(epochs)), array_of(std::move(values)),
                        array_of(std::move(times)));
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
    const store::Store found(chosen, store::Settings());
    found.require();
    return found.keys();
  });
  // A class of this module's own, since nanobind would try to copy an `Experiment`.
  struct Opened {
    std::unique_ptr<Experiment> experiment;
  };
  nb::class_<Opened>(module, "Experiment")
      .def("__init__",
           [](Opened* self, std::string_view reference, const store::Path& chosen) {
             const store::Store found(chosen, store::Settings());
             new (self)
                 Opened{std::make_unique<Experiment>(found.folder_of(found.resolve(reference)))};
           })
      .def("summary", [](const Opened& self) { return summary_of(*self.experiment); })
      .def("problems",
           [](const Opened& self) {
             std::vector<std::string> problems = self.experiment->problems();
             for (std::string& problem : problems) problem = store::printable(problem);
             return problems;
           })
      .def("curve",
           [](const Opened& self, const std::string& name, const std::string& context, int rank) {
             Curve curve = self.experiment->curve({name, context, rank});
             return nb::make_tuple(array_of(std::move(curve.steps)),
                                   array_of(std::move(curve.values)));
           })
      .def("points", [](const Opened& self, const std::string& name, const std::string& context,
                        int rank) { return points_of(*self.experiment, name, context, rank); })
      .def("last_checkpoint", [](const Opened& self, std::int64_t step_max) {
        return newest_intact_checkpoint(*self.experiment, step_max);
      });
}

}  // namespace waypost::python
