// Connects the ranks that a launcher has started, once for each process. `World` and `Collectives`
// are the two views of the result.
#pragma once

#include <string>
#include <vector>

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "trainer/distributed/sockets.hpp"
#include "trainer/distributed/transport.hpp"

namespace waypost::trainer {

struct ProcessGroup {
  /// Null for a process that is alone. It is never destroyed, since it is needed during `exit`.
  Transport* transport = nullptr;
  Interface interface{};
  /// Each rank's host.
  std::vector<std::string> hosts{};
  /// Whether the last failure reached every rank, so that all of them are on their way to `exit`.
  bool is_failure_shared = false;
};

/// The first call is collective. It connects the ranks, and starts the watchdog.
ProcessGroup& launched_group();

/// Collective. Returns the texts of all ranks, by rank.
std::vector<std::string> gather_texts(Transport& transport, const std::string& text);

/// Returns a client of the store at this address. With an open `listener`, it also serves it there.
c10::intrusive_ptr<c10d::TCPStore> open_store(const std::string& host, std::uint16_t port,
                                              Socket listener);

}  // namespace waypost::trainer
