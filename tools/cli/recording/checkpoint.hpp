#pragma once

#include "store/read/checkpoints.hpp"
#include "tools/cli/commands.hpp"

namespace waypost::cli {

/// The one that the user means, verified. By default the newest that is intact, with a warning for
/// each that is passed over. Throws `not_found`, naming the steps that there are.
store::StoredCheckpoint choose_checkpoint(const store::Experiment& experiment,
                                          const CheckpointArguments& arguments);

}  // namespace waypost::cli
