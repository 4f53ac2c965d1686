// The transport for ranks that have no MPI world, as under torchrun. LibTorch's Gloo would do, but
// its packages lack the headers.
//
// The ranks form a circle, and each round halves the distance at which they exchange data. So an
// operation takes about log2(ranks) rounds for any number of ranks, and sends no more bytes than a
// ring would. This is the algorithm of Träff's "Optimal, Non-pipelined Reduce-scatter and Allreduce
// Algorithms" (2024).
#pragma once

#include <memory>

#include "trainer/distributed/sockets.hpp"
#include "trainer/distributed/transport.hpp"

namespace waypost::trainer {

/// Returns the distances of the links that the transport needs, which is one for each round.
std::vector<int> transport_distances(int size);

/// `on_lost` is called with a rank whose connection has broken, and must not return.
std::unique_ptr<Transport> make_tcp_transport(int rank, int size, std::vector<Link> links,
                                              std::function<void(int rank)> on_lost);

}  // namespace waypost::trainer
