#pragma once

#include <functional>
#include <string_view>

#include "store/read/experiment.hpp"

// An experiment's points in plain formats, series by series. Each series is in the order of
// `OrderedPoints`. With `all` it is as it was logged, and each point says whether it is hidden.
namespace waypost::query {

using TextSink = std::function<void(std::string_view)>;

/// A cell. Text that a spreadsheet would take for a formula gets a leading apostrophe.
std::string csv_text(std::string_view text);

void export_jsonl(store::Experiment& experiment, bool all, const TextSink& write);
void export_csv(store::Experiment& experiment, bool all, const TextSink& write);
/// `file` must exist and be empty. It gets the tables `points` and `params` of `waypost sql`.
void export_sqlite(store::Experiment& experiment, bool all, const store::Path& file);

}  // namespace waypost::query
