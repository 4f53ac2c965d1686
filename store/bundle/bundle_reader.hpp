// Opens a bundle (see bundle_format.hpp) as packages, which merging.hpp can add to a store. A
// bundle comes from outside, so every size and path in it is checked before it is used.
#pragma once

#include <vector>

#include "store/bundle/experiment_package.hpp"

namespace waypost::store {

/// Returns the first part if `file` is a later part of a split bundle, and otherwise `file`.
Path first_part_of(const Path& file);

/// Checks every byte of the bundle that starts with `file`, and returns its experiments. Throws
/// `damaged` if it is cut off or altered. The packages point into the bundle's files, which must
/// stay in place while they are used.
std::vector<ExperimentPackage> read_bundle(const Path& file);

}  // namespace waypost::store
