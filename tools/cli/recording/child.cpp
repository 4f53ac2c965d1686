#include "tools/cli/recording/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <thread>
#include <utility>

#include "agent/os/spawning.hpp"
#include "store/base/text.hpp"

namespace waypost::cli {
namespace {

/// Returns a mask in which signal `n` is bit `n - 1`.
std::uint64_t pending_signals_of(pid_t pid) {
  std::ifstream status(concat("/proc/", pid, "/status"));
  std::uint64_t pending = 0;
  for (std::string word; status >> word;) {
    if (word == "ShdPnd:") status >> std::hex >> pending;
  }
  return pending;
}

}  // namespace

Child::Child() {
  sigfillset(&watched_);
  // Job control reaches the whole group anyway, and the other signals are this process's own
  // faults.
  for (const int signal :
       {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
    sigdelset(&watched_, signal);
  }
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &watched_, &original_mask_);
}

Child::~Child() {
  if (sentinel_input_ >= 0) close(sentinel_input_);
}

void Child::replace_sentinel() {
  if (sentinel_ > 0) {
    kill(sentinel_, SIGKILL);
    waitpid(sentinel_, nullptr, 0);
    close(sentinel_input_);
  }
  sentinel_ = sentinel_input_ = -1;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  // `cat` lives until the pipe closes, so it exits with this process, however that ends.
  agent::spawn({"cat"}, agent::environment_with({}), {ends[0], ends[0], -1}, sentinel_,
               agent::SignalDelivery::same_group_blocked);
  sentinel_input_ = ends[1];
  close(ends[0]);
}

int Child::start(std::vector<std::string> arguments, std::vector<std::string> environment, int out,
                 int err) {
  const std::vector<char*> argv = agent::to_argv(arguments);
  const std::vector<char*> variables = agent::to_argv(environment);
  // A successful `exec` closes this pipe, and a failed one writes its error number into it.
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) return errno;
  const pid_t parent = getpid();
  pid_ = fork();
  int error = errno;
  if (pid_ == 0) {
    // SIGKILL can be forwarded in no other way, and needing it is why this forks and does not
    // `spawn`.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    std::signal(SIGPIPE, SIG_DFL);
    pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
    execvpe(argv[0], argv.data(), variables.data());
    error = errno;
    _exit(write(report[1], &error, sizeof error) > 0 ? 127 : 1);
  }
  close(report[1]);
  if (pid_ > 0 && TEMP_FAILURE_RETRY(read(report[0], &error, sizeof error)) <= 0) error = 0;
  close(report[0]);
  if (error == 0) replace_sentinel();
  return error;
}

bool Child::has_reached_child(const siginfo_t& signal) {
  const bool is_in_group = getpgid(pid_) == getpgrp();
  if (sentinel_ < 0) return is_in_group && signal.si_code == SI_KERNEL;
  // Slurm signals a job's processes one after another, so give it time to reach the sentinel.
  if (signal.si_code != SI_KERNEL) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (const std::uint64_t pending = pending_signals_of(sentinel_)) {
    group_signals_ |= pending;
    replace_sentinel();
  }
  const std::uint64_t bit = 1ULL << static_cast<unsigned>(signal.si_signo - 1);
  return (std::exchange(group_signals_, group_signals_ & ~bit) & bit) != 0 && is_in_group;
}

int Child::wait(const std::function<void(int)>& on_signal) {
  int status = 0;
  for (bool has_exited = false;;) {
    has_exited = has_exited || waitpid(pid_, &status, WNOHANG) != 0;
    // A signal that ended the program along with its job may still be pending here.
    const timespec no_time{};
    siginfo_t about{};
    const int signal = sigtimedwait(&watched_, &about, has_exited ? &no_time : nullptr);
    if (signal < 0 && has_exited) return status;
    if (signal < 0 || signal == SIGCHLD) continue;
    on_signal(signal);
    // The program may have read its window size before `on_signal` updated it, so it is told again.
    if (!has_exited && (signal == SIGWINCH || !has_reached_child(about))) kill(pid_, signal);
  }
}

void Child::die_of(int signal) {
  const rlimit no_core{.rlim_cur = 0, .rlim_max = 0};
  setrlimit(RLIMIT_CORE, &no_core);
  std::signal(signal, SIG_DFL);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  kill(getpid(), signal);
  _exit(128 + signal);
}

}  // namespace waypost::cli
