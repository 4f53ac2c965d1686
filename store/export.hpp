#pragma once

#include <functional>
#include <string_view>

#include "store/experiment.hpp"

// An experiment's points in plain formats, series by series. With `all`, hidden points are
// included, and each point says whether it is one.
namespace waypost::store {

using TextSink = std::function<void(std::string_view)>;

/// A cell. Text that a spreadsheet would take for a formula gets a leading apostrophe.
std::string csv_text(std::string_view text);

void export_jsonl(Experiment& experiment, bool all, const TextSink& write);
void export_csv(Experiment& experiment, bool all, const TextSink& write);
/// `file` must exist and be empty. It gets the tables `points` and `params`.
void export_sqlite(Experiment& experiment, bool all, const Path& file);

}  // namespace waypost::store
