#include "tools/cli/recording/child.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <fstream>
#include <thread>
#include <utility>

#include "store/base/files.hpp"
#include "store/base/text.hpp"

namespace waypost::cli {
namespace {

void restore_default(int signal) {
  struct sigaction action{};
  action.sa_handler = SIG_DFL;
  sigaction(signal, &action, nullptr);
}

unsigned long long pending_signals_of(pid_t pid) {
  std::ifstream status(store::concat("/proc/", pid, "/status"));
  unsigned long long pending = 0;
  for (std::string word; status >> word;) {
    if (word == "ShdPnd:") status >> std::hex >> pending;
  }
  return pending;
}

}  // namespace

pid_t start_cat(int input, int output, bool is_deaf) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  sigset_t blocked;
  (is_deaf ? sigfillset : sigemptyset)(&blocked);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  std::string name = "cat";
  const std::array<char*, 2> argv{name.data(), nullptr};
  pid_t pid = -1;
  const int error = posix_spawnp(&pid, name.c_str(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error == 0 ? pid : -1;
}

Child::Child() {
  sigfillset(&watched_);
  // Job control reaches the whole group, and the others are this process's own faults.
  for (const int signal :
       {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGPIPE, SIGXFSZ, SIGSEGV, SIGBUS, SIGFPE, SIGILL}) {
    sigdelset(&watched_, signal);
  }
  restore_default(SIGCHLD);
  pthread_sigmask(SIG_BLOCK, &watched_, &original_mask_);
}

Child::~Child() {
  if (witness_input_ >= 0) close(witness_input_);
}

void Child::replace_witness() {
  if (witness_ > 0) {
    kill(witness_, SIGKILL);
    waitpid(witness_, nullptr, 0);
    close(witness_input_);
  }
  witness_ = witness_input_ = -1;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
  // It lives until the pipe closes, so it goes with this process however that ends.
  witness_ = start_cat(ends[0], ends[0], true);
  witness_input_ = ends[1];
  close(ends[0]);
}

int Child::start(std::vector<std::string> words, std::vector<std::string> environment, int out,
                 int err) {
  const auto pointers_to = [](std::vector<std::string>& texts) {
    std::vector<char*> pointers(texts.size() + 1);
    for (std::size_t index = 0; index < texts.size(); ++index)
      pointers[index] = texts[index].data();
    return pointers;
  };
  const std::vector<char*> argv = pointers_to(words);
  const std::vector<char*> variables = pointers_to(environment);
  std::array<int, 2> report{};
  if (pipe2(report.data(), O_CLOEXEC) != 0) return errno;
  const pid_t parent = getpid();
  pid_ = fork();
  int error = errno;
  if (pid_ == 0) {
    // SIGKILL cannot be passed on in any other way.
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    restore_default(SIGPIPE);
    pthread_sigmask(SIG_SETMASK, &original_mask_, nullptr);
    execvpe(argv[0], argv.data(), variables.data());
    error = errno;
    _exit(write(report[1], &error, sizeof error) > 0 ? 127 : 1);
  }
  close(report[1]);
  if (pid_ > 0 && TEMP_FAILURE_RETRY(read(report[0], &error, sizeof error)) <= 0) error = 0;
  close(report[0]);
  if (error == 0) replace_witness();
  return error;
}

bool Child::has_reached_child(const siginfo_t& signal) {
  const bool is_in_group = getpgid(pid_) == getpgrp();
  if (witness_ < 0) return is_in_group && signal.si_code == SI_KERNEL;
  // Slurm signals a job's processes one after another.
  if (signal.si_code != SI_KERNEL) std::this_thread::sleep_for(std::chrono::milliseconds(50));
  if (const unsigned long long pending = pending_signals_of(witness_)) {
    witnessed_ |= pending;
    replace_witness();
  }
  const unsigned long long bit = 1ULL << static_cast<unsigned>(signal.si_signo - 1);
  return (std::exchange(witnessed_, witnessed_ & ~bit) & bit) != 0 && is_in_group;
}

int Child::wait(const std::function<void(int)>& on_signal) {
  int status = 0;
  for (bool has_exited = false;;) {
    has_exited = has_exited || waitpid(pid_, &status, WNOHANG) != 0;
    // One that ended the child along with its job may still be waiting here.
    const timespec no_time{};
    siginfo_t about{};
    const int signal = sigtimedwait(&watched_, &about, has_exited ? &no_time : nullptr);
    if (signal < 0 && has_exited) return status;
    if (signal < 0 || signal == SIGCHLD) continue;
    on_signal(signal);
    // The child will ask for the window's size at once, so it is told again after `on_signal`.
    if (!has_exited && (signal == SIGWINCH || !has_reached_child(about))) kill(pid_, signal);
  }
}

void Child::die_of(int signal) {
  const rlimit no_core{.rlim_cur = 0, .rlim_max = 0};
  setrlimit(RLIMIT_CORE, &no_core);
  restore_default(signal);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  kill(getpid(), signal);
  _exit(128 + signal);
}

}  // namespace waypost::cli
