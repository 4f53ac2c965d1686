// Decides which GPU a process takes, from what its launcher and CUDA say. Nothing here touches a
// device: device.hpp applies the decision.
#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "agent/launch/launch.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {

/// A process's claim on the GPUs of its host.
///
/// CUDA numbers the GPUs that a process can see from 0, after cgroups and `CUDA_VISIBLE_DEVICES`
/// have hidden the others. So a task that was given its own GPU sees one, and tasks that see the
/// same ones take them in turn.
class GpuChoice {
 public:
  /// `rank_on_host` is given if the process is one of several ranks. Otherwise it may be a task of
  /// a sweep, and the launcher's variables have its number.
  GpuChoice(const agent::VariableLookup& variables, std::optional<int> rank_on_host)
      : visible_(variables("CUDA_VISIBLE_DEVICES")),
        turn_(rank_on_host ? *rank_on_host : task_on_host(variables)) {}

  /// CUDA shows a process only the first of several MIG instances. So if `CUDA_VISIBLE_DEVICES`
  /// names one, this returns the single entry that must replace it before CUDA starts, and else "".
  [[nodiscard]] std::string only_visible() const {
    std::vector<std::string_view> names;
    bool has_instance = false;
    for (const std::string_view name : store::split(visible_)) {
      if (name.starts_with('-')) break;  // CUDA ignores all that follows.
      has_instance |= name.starts_with("MIG-");
      names.push_back(name);
    }
    if (!has_instance) return {};
    return std::string(names[static_cast<std::size_t>(turn_) % names.size()]);
  }

  /// Returns the index among the GPUs that CUDA then shows, of which there must be at least one.
  [[nodiscard]] int index_among(int gpus) const { return turn_ % gpus; }

 private:
  /// Variables that make no sense are reported when the run starts, unless the program has given
  /// it a rank.
  static int task_on_host(const agent::VariableLookup& variables) {
    try {
      return std::max(agent::launch_from(variables, "").local_rank, 0);
    } catch (const Error&) {
      return 0;
    }
  }

  std::string visible_;
  int turn_;
};

}  // namespace waypost::trainer
