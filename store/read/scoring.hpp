// Recognizes a launch that only scored a model and did not train it. A second script that opens an
// experiment to add a test score has the role `training` unless it says otherwise, and code written
// for Comet has no way to say so. Such a launch must neither finish a run that was interrupted, nor
// fail one that was complete, nor replace its parameters.
#pragma once

#include "store/read/history.hpp"

namespace waypost::store {

/// Sets `Attempt::only_scores` on each launch that saved no checkpoint and continued no more than
/// half of the series that the training had logged most often, provided that one of these holds:
/// - It ran another program than the training did, and has not crashed in what may be training.
/// - It logged some results, but far fewer than the training, and it either did not resume or was
///   given other arguments.
void mark_scoring_launches(History& history);

/// How the command of a launch compares with those of the training.
enum class Command : std::uint8_t { same, other_arguments, other_program };

/// Returns the launches whose command is known to differ from the training's, by their orders. The
/// training is the first launch with results, and each one that saved a checkpoint.
std::map<std::size_t, Command> compare_commands(const History& history);

}  // namespace waypost::store
