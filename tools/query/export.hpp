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

void export_jsonl(store::Experiment& experiment, bool all, const TextSink& write);
void export_csv(store::Experiment& experiment, bool all, const TextSink& write);

}  // namespace waypost::query
