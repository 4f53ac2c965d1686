// Inputs and checks that the fuzz targets share.
#pragma once

#include <fuzzer/FuzzedDataProvider.h>

#include <limits>
#include <string>

#include "store/base/temp_files.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"

// Random bytes never get past a checksum or a parser, so these make usual input unusual.
namespace waypost::test {

/// Any part of it may be left out, or replaced by a value of any type.
inline store::Json any_json(FuzzedDataProvider& input, store::Json usual) {
  using store::Json;
  switch (input.ConsumeIntegral<std::uint8_t>()) {
    case 1:
      return {};
    case 2:
      return input.ConsumeIntegral<std::int64_t>();
    case 3:
      return input.ConsumeFloatingPoint<double>();
    case 4:
      return input.ConsumeRandomLengthString(40);
    case 5:
      return Json::array({usual});
    case 6:
      return Json::object();
    case 7:
      return input.PickValueInArray(
          {std::numeric_limits<std::int64_t>::min(), std::numeric_limits<std::int64_t>::max()});
    case 8:
      if (usual.is_object() && !usual.empty()) usual.erase(usual.begin());
      break;
    default:
      break;
  }
  if (!usual.is_structured()) return usual;
  for (Json& part : usual) part = any_json(input, part);
  return usual;
}

inline std::string patched(FuzzedDataProvider& input, std::string bytes) {
  while (!bytes.empty() && input.ConsumeIntegral<std::uint8_t>() == 1) {
    bytes[input.ConsumeIntegralInRange<std::size_t>(0, bytes.size() - 1)] =
        input.ConsumeIntegral<char>();
  }
  return bytes;
}

/// Returns whether the experiment has no problems.
inline bool read_everything(const store::Path& folder) {
  store::Experiment experiment(folder);
  const store::Metadata metadata(experiment.history());
  for (const auto& [series, pieces] : experiment.history().series) experiment.curve(series);
  for (const store::LoggedFile& file : store::logged_files(experiment))
    std::ignore = experiment.data_of(file.event);
  experiment.for_each_event(store::EventGroup::output, [&](const store::HistoryEvent& event) {
    std::ignore = experiment.data_of(event);
  });
  store::list_checkpoints(experiment);
  return experiment.problems().empty();
}

}  // namespace waypost::test
