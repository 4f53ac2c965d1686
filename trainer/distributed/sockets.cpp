#include "trainer/distributed/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>
#include <sstream>
#include <thread>

#include "store/base/hash.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

using namespace std::chrono_literals;
using JoinClock = std::chrono::steady_clock;

constexpr std::size_t token_length = 32;
constexpr timeval handshake_timeout{.tv_sec = 5, .tv_usec = 0};

template <typename Option>
void set_option(const Socket& socket, int level, int name, const Option& value) {
  setsockopt(socket.descriptor(), level, name, &value, sizeof value);
}

/// Returns a socket for the first of the host's addresses that `use` accepts, or a closed one.
Socket open_socket(const std::string& host, const std::string& port, int type,
                   const std::function<bool(const Socket&, const addrinfo&)>& use) {
  addrinfo wanted{};
  wanted.ai_socktype = type;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), port.c_str(), &wanted, &found) != 0) return Socket();
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  for (const addrinfo* one = found; one != nullptr; one = one->ai_next) {
    Socket made(socket(one->ai_family, type | SOCK_CLOEXEC, 0));
    if (made.is_open() && use(made, *one)) return made;
  }
  return Socket();
}

/// Returns the address and the port of a socket's own end, as numbers.
std::pair<std::string, std::string> own_end_of(const Socket& socket) {
  sockaddr_storage storage{};
  auto* const address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t bytes = sizeof storage;
  getsockname(socket.descriptor(), address, &bytes);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(address, bytes, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), port.data()};
}

bool connect_to(const Socket& socket, const addrinfo& address) {
  set_option(socket, SOL_SOCKET, SO_SNDTIMEO, handshake_timeout);
  return connect(socket.descriptor(), address.ai_addr, address.ai_addrlen) == 0;
}

bool send_text(const Socket& socket, const std::string& text) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  return send(socket.descriptor(), text.data(), text.size(), MSG_NOSIGNAL) == std::ssize(text);
}

std::string receive_text(const Socket& socket, std::size_t bytes) {
  set_option(socket, SOL_SOCKET, SO_RCVTIMEO, handshake_timeout);
  std::string text(bytes, '\0');
  const bool is_whole =
      recv(socket.descriptor(), text.data(), bytes, MSG_WAITALL) == std::ssize(text);
  return is_whole ? text : "";
}

/// A rank opens a link with the other's token and the link's index, and is answered with the token.
Socket open_link(const std::string& entry, std::size_t index) {
  std::string host;
  std::string port;
  std::string token;
  if (!(std::istringstream(entry) >> host >> port >> token)) return Socket();
  return open_socket(host, port, SOCK_STREAM, [&](const Socket& socket, const addrinfo& address) {
    return connect_to(socket, address) && send_text(socket, token + static_cast<char>(index)) &&
           receive_text(socket, token.size()) == token;
  });
}

void accept_links(const Socket& listener, const std::string& token, std::vector<Link>& links,
                  const std::stop_token& stop, JoinClock::time_point deadline) {
  const auto is_accepted = [](const Link& one) { return one.to_previous.is_open(); };
  while (!std::ranges::all_of(links, is_accepted) && !stop.stop_requested() &&
         JoinClock::now() < deadline) {
    pollfd waiting{.fd = listener.descriptor(), .events = POLLIN, .revents = 0};
    if (poll(&waiting, 1, 100) <= 0) continue;
    Socket accepted(accept4(listener.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    const std::string greeting = receive_text(accepted, token.size() + 1);
    if (!greeting.starts_with(token)) continue;
    const auto index = static_cast<unsigned char>(greeting.back());
    // A rank that has given this connection up, and will open another, has closed it by now.
    char next = 0;
    const bool is_closed = recv(accepted.descriptor(), &next, 1, MSG_PEEK | MSG_DONTWAIT) == 0;
    if (index < links.size() && !is_closed && send_text(accepted, token))
      links[index].to_previous = std::move(accepted);
  }
}

Error unreached(int rank, std::chrono::seconds timeout) {
  return {
      ErrorKind::io,
      concat("rank ", rank, " was not reached within ", timeout.count(), " s; check that it ",
             "has started, and that MASTER_ADDR names rank 0's host on a network of all ranks")};
}

}  // namespace

Socket& Socket::operator=(Socket&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  return *this;
}

Socket::~Socket() {
  if (is_open()) close(descriptor_);
}

std::uint16_t Socket::port() const {
  return store::parse_number<std::uint16_t>(own_end_of(*this).second).value_or(0);
}

Interface interface_towards(const std::string& master) {
  // Connecting a UDP socket only chooses a route, and sends nothing.
  const Socket routed = open_socket(master, "9", SOCK_DGRAM, connect_to);
  if (!routed.is_open()) {
    throw Error(ErrorKind::not_found, concat("there is no route to ", store::in_quotes(master),
                                             "; set MASTER_ADDR to an address of rank 0's host"));
  }
  const std::string own = own_end_of(routed).first;
  // Some systems map their own name to loopback. The other hosts know that name better.
  const bool is_loopback = own.starts_with("127.") || own == "::1";
  return {.bound = own.find(':') == std::string::npos ? "0.0.0.0" : "::",
          .published = is_loopback ? master : own};
}

Socket listen_on(const Interface& interface, std::uint16_t port) {
  int reason = 0;
  const auto start = [&](const Socket& socket, const addrinfo& address) {
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    const bool is_listening = bind(socket.descriptor(), address.ai_addr, address.ai_addrlen) == 0 &&
                              listen(socket.descriptor(), SOMAXCONN) == 0;
    reason = errno;
    return is_listening;
  };
  Socket listener = open_socket(interface.bound, std::to_string(port), SOCK_STREAM, start);
  if (listener.is_open()) return listener;
  throw Error(ErrorKind::io, concat("the ranks cannot meet at port ", port, " (",
                                    std::strerror(reason), "); set MASTER_PORT to a free one"));
}

std::vector<Link> connect_ranks(const Directory& directory, const Interface& interface,
                                const std::vector<int>& distances, std::chrono::seconds timeout) {
  const Socket listener = listen_on(interface);
  const std::string token = store::random_hex(token_length);
  directory.publish(concat(interface.published, " ", listener.port(), " ", token));
  const JoinClock::time_point deadline = JoinClock::now() + timeout;
  std::vector<Link> links(distances.size());
  std::jthread acceptor(
      [&](const std::stop_token& stop) { accept_links(listener, token, links, stop, deadline); });
  for (std::size_t index = 0; index < links.size(); ++index) {
    Link& link = links[index];
    link.distance = distances[index];
    const int next = (directory.rank + link.distance) % directory.size;
    for (auto pause = 1ms;; pause = std::min(2 * pause, 200ms)) {
      link.to_next = open_link(directory.look_up(next), index);
      if (link.to_next.is_open()) break;
      if (JoinClock::now() > deadline) throw unreached(next, timeout);
      std::this_thread::sleep_for(pause);
    }
  }
  acceptor.join();
  for (const Link& link : links) {
    if (!link.to_previous.is_open())
      throw unreached((directory.rank + directory.size - link.distance) % directory.size, timeout);
  }
  return links;
}

}  // namespace waypost::trainer
