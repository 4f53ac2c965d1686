#pragma once

#include "uploader/pass.hpp"

// Asking Comet which points it has, where the ledger cannot say. Both throw `Halt`.
namespace waypost::uploader {

/// Leaves no point in doubt. Comet shows points some time after it has taken them, so this keeps
/// looking for `patience`. Those that it never finds are due again, as possible repeats.
Task<> settle_doubts(const Pass& pass, Duration patience);

/// Looks for every point that is not acknowledged, because another ledger may have sent it.
Task<> find_delivered_points(const Pass& pass, Duration patience);

/// How many points were ever sent again without proof that Comet lacked them.
std::uint64_t possible_repeats(const LedgerState& ledger);

}  // namespace waypost::uploader
