#include "trainer/distributed/tcp_transport.hpp"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace waypost::trainer {
namespace {

/// A run of a buffer's parts may wrap around the buffer's end, and so has two pieces.
template <typename Value>
using Pieces = std::array<std::span<Value>, 2>;

/// What is still to be sent to one rank, or received from it.
struct Transfer {
  template <typename Value>
  Transfer(const Socket& socket, int other, Pieces<Value> values)
      : descriptor(socket.descriptor()),
        rank(other),
        pieces{std::as_writable_bytes(values[0]), std::as_writable_bytes(values[1])} {}

  std::span<std::byte>& current() { return pieces[0].empty() ? pieces[1] : pieces[0]; }

  /// Takes the result of `send` or `recv`. Returns false if the connection has broken.
  bool advance(ssize_t bytes) {
    if (bytes > 0) current() = current().subspan(static_cast<std::size_t>(bytes));
    return bytes > 0 || (bytes < 0 && (errno == EAGAIN || errno == EINTR));
  }

  pollfd wait_for(short event) {
    return {.fd = current().empty() ? -1 : descriptor, .events = event, .revents = 0};
  }

  int descriptor;
  int rank;
  Pieces<std::byte> pieces;
};

class TcpTransport : public Transport {
 public:
  TcpTransport(int rank, int size, std::vector<Link> links, std::function<void(int)> on_lost)
      : rank_(rank), size_(size), links_(std::move(links)), on_lost_(std::move(on_lost)) {}

  [[nodiscard]] const char* name() const override { return "tcp"; }
  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }

  void all_reduce(std::span<float> values) override {
    reduce_parts(values, floats_);
    gather_parts(values);
  }

  void all_reduce(std::span<double> values) override {
    reduce_parts(values, doubles_);
    gather_parts(values);
  }

  void reduce_scatter(std::span<float> parts) override { reduce_parts(parts, floats_); }
  void all_gather(std::span<char> parts) override { gather_parts(parts); }

  /// The bytes take the way that the part of rank 0 takes in `gather_parts`.
  void broadcast(std::span<char> bytes) override {
    const int position = (size_ - rank_) % size_;
    const auto bytes_if = [&](bool is_wanted) {
      return is_wanted ? Pieces<char>{bytes, {}} : Pieces<char>{};
    };
    for (std::size_t round = links_.size(); round-- > 0;) {
      const Link& link = links_[round];
      const int count = parts_in(round);
      const bool arrives = position >= link.distance && position < link.distance + count;
      exchange({link.to_previous, rank_at(-link.distance), bytes_if(position < count)},
               {link.to_next, rank_at(link.distance), bytes_if(arrives)});
    }
  }

 private:
  [[nodiscard]] int rank_at(int distance) const { return (rank_ + distance + size_) % size_; }

  /// Returns how many parts a rank sends in this round, and receives.
  [[nodiscard]] int parts_in(std::size_t round) const {
    return (round == 0 ? size_ : links_[round - 1].distance) - links_[round].distance;
  }

  /// Returns `count` parts, beginning with that of the rank at `distance`.
  template <typename Value>
  [[nodiscard]] Pieces<Value> parts_of(std::span<Value> values, int distance, int count) const {
    const auto start_of = [&](int part) {
      return values.size() * static_cast<std::size_t>(part) / static_cast<std::size_t>(size_);
    };
    const int first = rank_at(distance);
    return {values.first(start_of(std::min(first + count, size_))).subspan(start_of(first)),
            values.first(start_of(std::max(first + count - size_, 0)))};
  }

  template <typename Value>
  void reduce_parts(std::span<Value> values, std::vector<Value>& scratch) {
    for (std::size_t round = 0; round < links_.size(); ++round) {
      const Link& link = links_[round];
      const Pieces<Value> kept = parts_of(values, 0, parts_in(round));
      const std::size_t count = kept[0].size() + kept[1].size();
      scratch.resize(std::max(scratch.size(), count));
      exchange(
          {link.to_next, rank_at(link.distance), parts_of(values, link.distance, parts_in(round))},
          {link.to_previous, rank_at(-link.distance),
           Pieces<Value>{std::span(scratch).first(count), {}}});
      const Value* received = scratch.data();
      for (const std::span<Value> piece : kept) {
#pragma omp simd
        for (std::size_t index = 0; index < piece.size(); ++index) piece[index] += received[index];
        received += piece.size();
      }
    }
  }

  template <typename Value>
  void gather_parts(std::span<Value> values) {
    for (std::size_t round = links_.size(); round-- > 0;) {
      const Link& link = links_[round];
      exchange(
          {link.to_previous, rank_at(-link.distance), parts_of(values, 0, parts_in(round))},
          {link.to_next, rank_at(link.distance), parts_of(values, link.distance, parts_in(round))});
    }
  }

  /// Sends and receives at once, since all ranks would wait for ever if each sent first.
  void exchange(Transfer out, Transfer in) {
    while (true) {
      if (const auto bytes = out.current(); !bytes.empty()) {
        const auto sent =
            send(out.descriptor, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
        if (!out.advance(sent)) on_lost_(out.rank);
      }
      if (const auto bytes = in.current(); !bytes.empty()) {
        const auto received = recv(in.descriptor, bytes.data(), bytes.size(), MSG_DONTWAIT);
        if (!in.advance(received)) on_lost_(in.rank);
      }
      if (out.current().empty() && in.current().empty()) return;
      std::array waits{out.wait_for(POLLOUT), in.wait_for(POLLIN)};
      poll(waits.data(), waits.size(), -1);
    }
  }

  int rank_;
  int size_;
  std::vector<Link> links_;
  std::function<void(int)> on_lost_;
  /// These receive what is to be added, and keep their memory between calls.
  std::vector<float> floats_;
  std::vector<double> doubles_;
};

}  // namespace

std::vector<int> transport_distances(int size) {
  std::vector<int> distances;
  while (size > 1) distances.push_back(size = (size + 1) / 2);
  return distances;
}

std::unique_ptr<Transport> make_tcp_transport(int rank, int size, std::vector<Link> links,
                                              std::function<void(int)> on_lost) {
  return std::make_unique<TcpTransport>(rank, size, std::move(links), std::move(on_lost));
}

}  // namespace waypost::trainer
