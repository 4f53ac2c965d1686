// The loop behind `--follow`, which `logs` and `plot` share. It polls, because a network filesystem
// does not announce another host's writes.
#pragma once

#include <functional>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::cli {

/// Opens the experiments and calls `show` with them. If `follows` is set, it does so again whenever
/// they have changed, until none is running or stdout is closed. Returns the exit status.
int show_and_follow(const std::vector<Path>& folders, bool follows,
                    const std::function<void(std::vector<store::Experiment>&)>& show);

}  // namespace waypost::cli
