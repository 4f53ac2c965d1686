// Writes an experiment's points as JSON Lines or CSV, for `waypost export`. The SQLite format is in
// sql/sql.hpp, and tools/cli/viewing/export.cpp chooses among all formats.
//
// The output goes series by series, each in the order of `store::OrderedPoints`. With `all`, a
// series is written as it was logged, and each point says whether it is hidden. Damage does not
// throw, but goes into the experiment's problems.
#pragma once

#include <functional>
#include <string_view>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// Takes output piece by piece. A piece lasts only for the call.
using TextSink = std::function<void(std::string_view)>;

struct ExportOptions {
  bool all = false;
  /// If the output has several experiments, this is the name of the one at hand, which may be
  /// empty. Each point then says which experiment it is from.
  std::optional<std::string> experiment_name{};
};

void export_jsonl(store::Experiment& experiment, const ExportOptions& options,
                  const TextSink& write);

/// The line of headings comes once, before the points of all experiments.
std::string csv_headings(const ExportOptions& options);
void export_csv(store::Experiment& experiment, const ExportOptions& options, const TextSink& write);

}  // namespace waypost::query
