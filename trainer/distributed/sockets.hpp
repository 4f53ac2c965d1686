// The TCP connections between ranks, which the TCP transport and the watchdog use.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace waypost::trainer {

/// Every rank must have started and joined the others within this time.
inline constexpr std::chrono::seconds join_timeout{600};

/// Owns a socket, which programs that this process starts do not inherit.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] bool is_open() const { return descriptor_ >= 0; }
  [[nodiscard]] std::uint16_t port() const;
  int release() { return std::exchange(descriptor_, -1); }

 private:
  int descriptor_;
};

/// Where this rank listens, and the address by which the other ranks reach it there.
struct Interface {
  std::string bound = "127.0.0.1";
  std::string published = "127.0.0.1";
};

/// Returns the interface for ranks on several hosts, which is the one that has a route to `master`.
/// Throws `not_found` if there is none.
Interface interface_towards(const std::string& master);

/// With a `port` of 0, any free one is taken. Throws `io` if the port is in use.
Socket listen_on(const Interface& interface, std::uint16_t port = 0);

/// This rank's connections with the two ranks that are `distance` after and before it, in a circle.
struct Link {
  int distance = 1;
  Socket to_next{};
  Socket to_previous{};
};

/// How the ranks find each other.
struct Directory {
  int rank = 0;
  int size = 1;
  /// Makes this rank's entry known to the others.
  std::function<void(const std::string& entry)> publish;
  /// Returns a rank's entry. For a while that may be empty, or be left from an earlier launch.
  std::function<std::string(int rank)> look_up;
};

/// Collective. Returns a link for each distance. A rank accepts only those who know the random
/// token in its entry. Throws `io`, naming a rank that was not reached within `timeout`.
std::vector<Link> connect_ranks(const Directory& directory, const Interface& interface,
                                const std::vector<int>& distances, std::chrono::seconds timeout);

}  // namespace waypost::trainer
