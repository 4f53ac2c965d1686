#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include "tools/ui/http.hpp"

namespace waypost::ui {

/// HTTP on 127.0.0.1.
class Server {
 public:
  /// It is called on several threads at once, and must not throw.
  using Handler = std::function<Response(const Request&)>;

  /// Listens at once. Without a port, on the first free one from 7433. Throws `io`.
  Server(std::optional<std::uint16_t> port, Handler handler);
  ~Server();

  [[nodiscard]] std::uint16_t port() const;
  /// Returns at SIGINT or SIGTERM.
  void run();

 private:
  class Listener;
  std::unique_ptr<Listener> listener_;
};

}  // namespace waypost::ui
