// Decides from a launcher's variables how the ranks meet. The rank and the number of ranks come
// from the tracker's own table of launchers (agent/launch/), so the two always agree.
#pragma once

#include <cstdint>
#include <string>

#include "agent/launch/launch.hpp"

namespace waypost::trainer {

/// The kind of MPI that Waypost was built with. Each starts only under its own kind of launcher.
enum class MpiFamily : std::uint8_t { none, mpich, open_mpi };

/// Whether the launcher has made an MPI world that this kind of MPI can join.
WAYPOST_API bool has_mpi_world(const agent::VariableLookup& variables, MpiFamily family);

/// Where ranks without MPI meet: at a `TCPStore` of LibTorch's, in which each leaves its address.
struct Rendezvous {
  int rank = 0;
  /// With 1, there is nobody to meet, and the other fields mean nothing.
  int size = 1;
  std::string master{};
  std::uint16_t port = 0;
  /// Whether this process serves the store. Under torchrun, an agent usually does.
  bool serves_store = false;
  bool is_on_one_host = false;
  /// Goes before the keys, so that two jobs that chance on one port stay apart.
  std::string prefix{};
};

/// Throws `invalid` if several tasks were started that have no way to meet. Each would otherwise
/// train alone on all the data, and write over the others' steps.
WAYPOST_API Rendezvous rendezvous_from(const agent::VariableLookup& variables);

}  // namespace waypost::trainer
