#pragma once

#include <vector>

#include "uploader/outgoing_files.hpp"
#include "uploader/pass.hpp"

namespace waypost::uploader {

/// Acknowledges the files that Comet lists, because another ledger may have sent them.
Task<> find_delivered_files(const Pass& pass);

/// Several at a time. One that is damaged or refused holds up no other. Throws `Halt`.
Task<> send_files(const Pass& pass, std::vector<OutgoingFile> files);

}  // namespace waypost::uploader
