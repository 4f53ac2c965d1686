// Decides who may use the viewer. Listening on loopback is not enough: other users of a login node
// can reach it, and so can any web page in the user's browser. viewer.cpp checks every request here
// before it routes it.
#pragma once

#include <optional>
#include <string>

#include "tools/ui/http.hpp"

namespace waypost::ui {

enum class Access : std::uint8_t { read, edit };

/// The only route that changes the store. It takes POST, which no link or image can send.
inline constexpr std::string_view edit_route = "/api/edit";

/// Returns the reply that refuses the request, or nothing if it may go on. A request must be a GET,
/// or with `Access::edit` a POST to `edit_route`. It must have the token, name a loopback host, and
/// come from the viewer's own page or from no page at all.
///
/// The token is in the URL or in `Authorization: Bearer`. It is never in a cookie, which a browser
/// would also send to other users' ports.
std::optional<Response> check_access(const Request& request, const std::string& token,
                                     Access access);

}  // namespace waypost::ui
