// Names the files of a trainer's checkpoint that only a resume reads. All its other files are the
// result, which `waypost checkpoint` copies out. The names never change.
#pragma once

#include <array>
#include <string_view>

namespace waypost::trainer {

/// Every checkpoint of the trainer has this file, and no other program's does.
inline constexpr std::string_view state_document = "waypost_state.json";
inline constexpr std::string_view fused_state_file = "optimizer.safetensors";
inline constexpr std::string_view archived_state_file = "optimizer.pt";
/// See checkpoint_weights.hpp.
inline constexpr std::string_view exact_weights_file = "exact_weights.safetensors";

inline constexpr std::array resume_files{state_document, fused_state_file, archived_state_file,
                                         exact_weights_file};

}  // namespace waypost::trainer
