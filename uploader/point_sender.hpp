#pragma once

#include <span>

#include "uploader/pass.hpp"

namespace waypost::uploader {

/// Sends each of these points once, several batches at a time. The ledger has a batch as in doubt
/// before it leaves, and keeps it so unless the reply says what became of it. Throws `Halt`.
Task<> send_points(const Pass& pass, std::span<const Slice> due);

}  // namespace waypost::uploader
