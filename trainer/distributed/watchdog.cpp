// A message is one line. An empty one is a heartbeat, `.` is a goodbye, `?RANK` is the query of
// that rank, and `!TEXT` is a verdict.

#include "trainer/distributed/watchdog.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {

using namespace std::chrono_literals;

Watchdog& Watchdog::of_process() {
  static auto* const watchdog = new Watchdog;
  return *watchdog;
}

Watchdog::Waiting::Waiting() { ++of_process().waits_open_; }

Watchdog::Waiting::~Waiting() {
  --of_process().waits_open_;
  ++of_process().waits_done_;
}

Watchdog::WaitLimit::WaitLimit(std::int64_t seconds) {
  of_process().timeout_seconds_ = seconds;
  of_process().are_waits_limited_ = true;
}

Watchdog::WaitLimit::~WaitLimit() { of_process().are_waits_limited_ = false; }

void Watchdog::start(Link ring, int rank, std::vector<std::string> hosts) {
  ring_ = std::move(ring);
  rank_ = rank;
  hosts_ = std::move(hosts);
  std::thread([this] { watch(); }).detach();
}

void Watchdog::set_recorder(std::function<void(const std::string&)> recorder) {
  const store::MutexLock lock(mutex_);
  recorder_ = std::move(recorder);
}

std::string Watchdog::name_of(int rank) const {
  const bool is_known = rank < std::ssize(hosts_);
  return concat("rank ", rank, is_known ? " on " + hosts_[static_cast<std::size_t>(rank)] : "");
}

int Watchdog::previous_rank() const {
  return (rank_ == 0 ? static_cast<int>(hosts_.size()) : rank_) - 1;
}

void Watchdog::send_line(const std::string& line) const {
  const std::string bytes = line + "\n";
  send(ring_.to_next.descriptor(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
}

void Watchdog::watch() {
  std::int64_t silent_seconds = 0;
  std::int64_t waited_seconds = 0;
  std::uint64_t waits_seen = 0;
  for (auto next_beat = std::chrono::steady_clock::now();;) {
    if (receive()) silent_seconds = 0;
    if (std::chrono::steady_clock::now() < next_beat) continue;
    next_beat = std::chrono::steady_clock::now() + 1s;
    send_line("");
    const std::int64_t timeout = timeout_seconds_;
    if (timeout == 0) continue;
    if (!has_previous_left_ && ++silent_seconds > timeout + 1) {
      end_job(concat(name_of(previous_rank()), " has been frozen or unreachable for ", timeout,
                     " s; start the job again"),
              /*is_own=*/true);
    }
    const std::uint64_t waits_done = waits_done_;
    const bool is_same_wait = std::exchange(waits_seen, waits_done) == waits_done;
    waited_seconds = is_same_wait && waits_open_ > 0 && are_waits_limited_ ? waited_seconds + 1 : 0;
    if (waited_seconds >= timeout) send_line(concat("?", rank_));
  }
}

bool Watchdog::receive() {
  const int descriptor = is_previous_closed_ ? -1 : ring_.to_previous.descriptor();
  pollfd waiting{.fd = descriptor, .events = POLLIN, .revents = 0};
  if (poll(&waiting, 1, 250) <= 0) return false;
  std::array<char, 4096> bytes{};
  const ssize_t count = recv(descriptor, bytes.data(), bytes.size(), 0);
  if (count < 0 && errno == EINTR) return false;
  is_previous_closed_ = count <= 0;
  if (is_previous_closed_ && !has_previous_left_) {
    // A scheduler that kills the whole job has reached this rank too by then, and none is to blame.
    std::this_thread::sleep_for(2s);
    end_job(name_of(previous_rank()) + " has died; see its output, and start the job again",
            /*is_own=*/true);
  }
  if (is_previous_closed_) return false;
  received_.append(bytes.data(), static_cast<std::size_t>(count));
  for (std::size_t end = 0; (end = received_.find('\n')) != std::string::npos;) {
    handle(received_.substr(0, end));
    received_.erase(0, end + 1);
  }
  return true;
}

void Watchdog::handle(const std::string& line) {
  has_previous_left_ |= line == ".";
  if (line.starts_with('!')) end_job(line.substr(1), /*is_own=*/false);
  if (!line.starts_with('?')) return;
  const std::string limit = concat(" for ", timeout_seconds_.load(), " s");
  if (waits_open_ == 0) {
    end_job(concat(name_of(rank_), " has kept the others waiting", limit,
                   "; start the job again, with a higher rank_timeout if it was at work"),
            /*is_own=*/true);
  }
  if (line == concat("?", rank_)) {
    end_job("all ranks have waited for each other" + limit + "; check the GPUs and the network",
            /*is_own=*/true);
  }
  send_line(line);
}

void Watchdog::lose(int rank) {
  std::this_thread::sleep_for(5s);
  end_job(name_of(rank) + " has left the training; see its output", /*is_own=*/true);
}

void Watchdog::fail(const std::string& cause) {
  // A verdict is one line.
  end_job(concat(name_of(rank_), " has failed: ", store::escape_controls(cause)), /*is_own=*/true);
}

void Watchdog::end_job(const std::string& verdict, bool is_own) {
  // The process must end even if its store or its output does not answer.
  std::thread([] {
    std::this_thread::sleep_for(20s);
    _exit(1);
  }).detach();
  const store::MutexLock lock(mutex_);
  // The verdict comes back round the ring, and the lock keeps that from overtaking the message.
  send_line("!" + verdict);
  if (is_own) print_message({}, "waypost: " + verdict);
  if (recorder_) recorder_(verdict);
  // Launchers kill all ranks once one has exited, so the others get time to record it too.
  std::this_thread::sleep_for(1s);
  _exit(1);
}

}  // namespace waypost::trainer
