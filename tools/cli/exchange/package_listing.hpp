// The listing that `bundle --dry-run` and `import --dry-run` print, for whoever must approve what
// crosses an air gap.
#pragma once

#include "store/bundle/experiment_package.hpp"

namespace waypost::cli {

/// Prints the experiment's full description, and each file of the package with its size. `folder`
/// is an experiment folder that holds the package's records.
void print_listing(const store::ExperimentPackage& package, const Path& folder);

}  // namespace waypost::cli
