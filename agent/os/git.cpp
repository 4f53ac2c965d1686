#include "agent/os/git.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <sstream>

#include "agent/os/spawning.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/secrets/credential_files.hpp"

namespace waypost::agent {
namespace {

constexpr std::size_t output_bytes_max = 16 * store::mebibyte;
constexpr std::chrono::minutes command_timeout{1};

/// Removes `user:password@` from an address that has a scheme.
std::string without_login(std::string url) {
  const std::size_t scheme_end = url.find("://");
  if (scheme_end == std::string::npos) return url;
  const std::size_t host = scheme_end + 3;
  const std::size_t at = url.rfind('@', url.find('/', host));
  return at == std::string::npos || at < host ? url : url.erase(host, at + 1 - host);
}

/// Saves starting a process in the common case that there is no repository.
bool is_in_repository(Path folder) {
  for (std::error_code absent; !std::filesystem::exists(folder / ".git", absent);
       folder = folder.parent_path()) {
    if (folder == folder.parent_path()) return false;
  }
  return true;
}

/// Reads until the process has exited, and returns its status, or nothing if a limit is passed.
/// This cannot wait for the end of the pipe, because a child that the program forks meanwhile holds
/// it open.
std::optional<int> read_output(pid_t pid, int pipe, std::string& output) {
  const auto deadline = std::chrono::steady_clock::now() + command_timeout;
  std::optional<int> status;
  std::string block(64 * store::kibibyte, '\0');
  while (output.size() <= output_bytes_max && std::chrono::steady_clock::now() < deadline) {
    pollfd waiting{.fd = pipe, .events = POLLIN, .revents = 0};
    const bool is_ready = poll(&waiting, 1, status ? 0 : 50) > 0;
    const ssize_t got = is_ready ? read(pipe, block.data(), block.size()) : -1;
    if (got > 0) {
      output.append(block, 0, static_cast<std::size_t>(got));
      continue;
    }
    if (status) return status;
    // A program that ignores SIGCHLD leaves no status to collect. That counts as success.
    if (int code = 0; waitpid(pid, &code, got == 0 ? 0 : WNOHANG) != 0) status = code;
  }
  if (status) return std::nullopt;
  kill(pid, SIGKILL);
  waitpid(pid, nullptr, 0);
  return std::nullopt;
}

}  // namespace

Json describe_git(const GitState& git) {
  return {{"commit", git.commit},
          {"branch", git.branch},
          {"origin", without_login(git.origin)},
          {"root", git.root},
          {"user", git.user}};
}

// The variables keep git from taking the index's lock, and from fetching a partial clone's objects.
GitQuery::GitQuery(Path folder)
    : folder_(std::move(folder)),
      environment_(environment_with(
          {{"GIT_OPTIONAL_LOCKS", "0"}, {"GIT_NO_LAZY_FETCH", "1"}, {"GIT_ALLOW_PROTOCOL", ""}})) {
  std::error_code gone;
  if (folder_.empty()) folder_ = std::filesystem::current_path(gone);
}

std::optional<std::string> GitQuery::run_git(const std::vector<std::string>& git_arguments) const {
  std::vector<std::string> arguments{"git", "-C", folder_, "-c", "core.fsmonitor="};
  arguments.insert(arguments.end(), git_arguments.begin(), git_arguments.end());
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return std::nullopt;
  pid_t pid = 0;
  const bool is_started = spawn(std::move(arguments), environment_, {-1, ends[1], -1}, pid) == 0;
  close(ends[1]);
  std::string output;
  const std::optional<int> status = is_started ? read_output(pid, ends[0], output) : 1;
  close(ends[0]);
  if (!status) {
    throw Error(
        ErrorKind::invalid,
        concat("`git ", git_arguments[0], "` printed more than 16 MiB or took more than a minute; ",
               "commit large changes first"));
  }
  return *status == 0 ? std::optional(output) : std::nullopt;
}

std::optional<GitState> GitQuery::state() const {
  if (folder_.empty() || !is_in_repository(folder_)) return std::nullopt;
  std::istringstream lines(
      run_git({"rev-parse", "--show-toplevel", "HEAD", "--symbolic-full-name", "HEAD"})
          .value_or(""));
  GitState git;
  for (std::string* const field : {&git.root, &git.commit, &git.branch})
    std::getline(lines, *field);
  if (git.branch.empty()) return std::nullopt;
  git.origin = store::trim(run_git({"config", "remote.origin.url"}).value_or(""));
  git.user = store::trim(run_git({"config", "user.name"}).value_or(""));
  return git;
}

std::string GitQuery::patch() const {
  // `diff-index` is used because, unlike `diff`, no setting of the user's changes its output.
  return store::without_private_files(
      run_git({"diff-index", "--patch", "HEAD", "--"}).value_or(""));
}

}  // namespace waypost::agent
