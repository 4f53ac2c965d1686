#pragma once

#include <optional>
#include <string>

#include "tools/ui/http.hpp"

namespace waypost::ui {

/// The refusal, unless the request only reads, has the token, and is from the viewer's own page or
/// from no page at all.
///
/// Other users of a login node can reach its loopback, hence the token. It is in the address, or
/// in `Authorization: Bearer`, and never in a cookie, which a browser would also hand to their
/// ports.
std::optional<Response> refusal_of(const Request& request, const std::string& token);

}  // namespace waypost::ui
