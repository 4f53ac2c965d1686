#include "agent/os/uploader_process.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <sstream>

#include "agent/os/spawning.hpp"
#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::agent {
namespace {

using namespace std::chrono_literals;

std::string find_program() {
  Dl_info library{};
  dladdr(reinterpret_cast<void*>(&find_program), &library);
  // In a wheel, this code is part of the Python module and of the command itself.
  for (const char* const file : {library.dli_fname, "/proc/self/exe"}) {
    std::error_code absent;
    if (file == nullptr || !Path(file).has_parent_path()) continue;
    const Path folder = std::filesystem::canonical(file, absent).parent_path();
    if (absent) continue;
    for (const Path& candidate :
         {folder / "waypost", folder / "bin/waypost", folder.parent_path() / "bin/waypost"}) {
      if (std::filesystem::is_regular_file(candidate, absent)) return candidate;
    }
  }
  return "waypost";
}

}  // namespace

UploaderProcess::UploaderProcess(const std::vector<std::string>& arguments,
                                 const std::string& api_key) {
  std::vector<std::string> command{find_program(), "upload"};
  command.insert(command.end(), arguments.begin(), arguments.end());
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    store::throw_system_error("start", command[0]);
  }
  // A key from a settings file is not passed on. The uploader reads the file itself, and so knows
  // where the key came from when it decides which server may receive it.
  const bool is_from_file = api_key == store::Settings().get("comet", "api_key") &&
                            api_key != store::trim(store::get_env("COMET_API_KEY"));
  const int error =
      spawn(command, environment_with({{"COMET_API_KEY", is_from_file ? "" : api_key}}),
            {ends[1], ends[1], ends[1]}, pid_);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    errno = error;
    store::throw_system_error("start", command[0]);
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
    has_exited = read_until_closed(3s, output);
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
