// A small HTTP server on 127.0.0.1, over Boost.Beast. It knows nothing of experiments or access:
// viewer.hpp supplies the handler. Connections are asynchronous, so a stalled one holds up no
// other.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "tools/ui/http.hpp"

namespace waypost::ui {

/// A handler is called on several threads at once, and must not throw.
using Handler = std::function<Response(const Request&)>;

/// Listens on `port`, or without one on the first free port from 7433, and calls `on_listening`
/// with the port. It then serves requests until SIGINT or SIGTERM. Throws `io` if it cannot listen.
void serve(std::optional<std::uint16_t> port, const Handler& handler,
           const std::function<void(std::uint16_t)>& on_listening);

}  // namespace waypost::ui
