#include "agent/uploader_process.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <sstream>

#include "store/files.hpp"

namespace waypost::agent {
namespace {

using namespace std::chrono_literals;

std::string find_program() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&find_program), &library) != 0) {
    std::error_code absent;
    const store::Path folder = std::filesystem::canonical(library.dli_fname, absent).parent_path();
    for (const store::Path& candidate :
         {folder / "waypost", folder.parent_path() / "bin/waypost"}) {
      if (std::filesystem::is_regular_file(candidate, absent)) return candidate;
    }
  }
  return "waypost";
}

/// Returns 0 or an error number.
int spawn(std::vector<std::string> words, int socket, pid_t& pid) {
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_adddup2(&actions, socket, stream);
  }
  // A session of its own keeps Ctrl-C from it, so that it can deliver how the run ended.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  const int error = posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

UploaderProcess::UploaderProcess(const std::vector<std::string>& arguments) {
  std::vector<std::string> words{find_program(), "upload"};
  words.insert(words.end(), arguments.begin(), arguments.end());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    store::throw_system_error("start", words[0]);
  }
  const int error = spawn(words, ends[1], pid_);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    errno = error;
    store::throw_system_error("start", words[0]);
  }
  socket_ = ends[0];
}

UploaderProcess::~UploaderProcess() { close(socket_); }

bool UploaderProcess::read_until_closed(std::chrono::milliseconds timeout,
                                        std::string& output) const {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (std::chrono::steady_clock::now() < deadline) {
    pollfd waiting{.fd = socket_, .events = POLLIN, .revents = 0};
    if (poll(&waiting, 1, 50) <= 0) continue;
    std::array<char, 4096> block{};
    const ssize_t got = TEMP_FAILURE_RETRY(read(socket_, block.data(), block.size()));
    if (got <= 0) return true;
    output.append(block.data(), static_cast<std::size_t>(got));
  }
  return false;
}

UploaderProcess::Result UploaderProcess::finish(std::chrono::milliseconds timeout) {
  // Unlike closing, this works even while a forked child holds a copy of the socket.
  shutdown(socket_, SHUT_WR);
  std::string output;
  Result result;
  bool has_exited = read_until_closed(timeout, output);
  result.timed_out = !has_exited;
  for (const int signal : {SIGTERM, SIGKILL}) {
    if (has_exited) break;
    kill(pid_, signal);
    has_exited = read_until_closed(2s, output);
  }
  if (has_exited) TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    constexpr std::string_view prefix = "waypost: ";
    result.lines.push_back(line.starts_with(prefix) ? line.substr(prefix.size()) : line);
  }
  return result;
}

}  // namespace waypost::agent
