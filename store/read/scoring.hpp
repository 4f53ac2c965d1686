#pragma once

#include "store/read/history.hpp"

namespace waypost::store {

/// Sets `only_scores` on the attempts of each training launch that merely scored the model of
/// earlier ones, as a second script for Comet does, which has no way to call itself an evaluator.
/// Such a launch neither resumed nor saved. It logged some results, but went on with no more than
/// half of the series that the training had logged most often.
void mark_scoring_launches(History& history);

}  // namespace waypost::store
