#pragma once

#include <span>

#include "uploader/plan/metadata_items.hpp"
#include "uploader/sync/sync_context.hpp"

// Sending what is harmless to repeat. These throw `Halt`.
namespace waypost::uploader {

/// One that keeps failing while the server answers others comes back as it last went.
Task<Answer> send_errand(const Pass& pass, const HttpRequest& request);

/// Several at a time. One that is refused holds up no other.
Task<> send_details(const Pass& pass, std::vector<Detail> details);

}  // namespace waypost::uploader
