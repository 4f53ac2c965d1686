#pragma once

#include "store/bundle/experiment_package.hpp"

namespace waypost::cli {

/// All that a parcel would carry, for whoever must approve it. `folder` has its records.
void print_listing(const store::ExperimentPackage& package, const store::Path& folder);

}  // namespace waypost::cli
