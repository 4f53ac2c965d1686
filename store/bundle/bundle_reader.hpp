#pragma once

#include <vector>

#include "store/bundle/experiment_package.hpp"

namespace waypost::store {

/// For a later part of a split bundle, the first. For any other file, itself.
Path first_part_of(const Path& file);

/// Checks every byte of the bundle that starts with this file, and throws `damaged` if it is cut
/// off or altered. The parcels point into its files.
std::vector<ExperimentPackage> read_bundle(const Path& file);

}  // namespace waypost::store
