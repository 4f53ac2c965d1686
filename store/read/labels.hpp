// What messages call an experiment: its name with a short key, as in `baseline (3f2a9c1d)`. Either
// part finds the experiment again. A command that is printed for pasting, and output for scripts,
// has the whole key instead.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::store {

/// Returns the name with the short key, or the short key alone if the name is empty. A key that a
/// person wrote stays whole, since such keys often begin alike.
std::string experiment_label(std::string_view name, std::string_view key);

/// Returns the label with the experiment's current name, or without a name if that is damaged.
std::string experiment_label(const Experiment& experiment);

/// Opens the experiment for its label. One that is absent or unreadable has no name.
std::string experiment_label(const Path& folder);

/// Returns a heading for each experiment in a legend or a table: its name if no other has the same,
/// and otherwise its label.
std::vector<std::string> distinct_labels(const std::vector<Experiment>& experiments);

}  // namespace waypost::store
