// `waypost run -- COMMAND`, which tracks a program from outside. It starts the wrapper's attempt
// (agent/run/wrapper.hpp), runs the program (child.hpp), records its output (output_tee.hpp), and
// ends the attempt according to the exit status and the signals that arrived.

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <list>
#include <sstream>

#include "agent/os/spawning.hpp"
#include "agent/run/wrapper.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/index/store.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/recording/child.hpp"
#include "tools/cli/recording/output_tee.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

/// The exit statuses that a shell gives in these cases.
constexpr int cannot_execute = 126;
constexpr int command_not_found = 127;

void prepend(const char* variable, const std::string& entry, std::string_view separator) {
  const std::string rest = store::get_env(variable);
  setenv(variable, (rest.empty() ? entry : concat(entry, separator, rest)).c_str(), 1);
}

/// Puts Waypost's `comet_ml` first on the program's `PYTHONPATH`.
void offer_comet_layer() {
  std::error_code absent;
  const Path prefix =
      std::filesystem::read_symlink("/proc/self/exe", absent).parent_path().parent_path();
  // Inside a wheel, and in an installation.
  for (const Path& folder : {prefix / "dropin", prefix / "lib/python/waypost/dropin"}) {
    if (!std::filesystem::is_directory(folder, absent)) continue;
    if (folder.native().find(':') != std::string::npos) break;
    prepend("PYTHONPATH", folder, ":");
    return;
  }
  print_error(
      "`import comet_ml` will not log to the store: this Waypost was built without Python, "
      "or has a colon in its path");
}

Options options_for(const std::string& store_path, const RunArguments& arguments) {
  Options options{.project = arguments.project,
                  .store = store_path,
                  .workspace = arguments.workspace,
                  .name = arguments.name,
                  .tags = arguments.tags};
  if (!arguments.key.empty())
    options.key = store::Store(store_path, store::Settings()).resolve_or_accept(arguments.key);
  if (!arguments.mode.empty()) options.mode = store::parse_mode(arguments.mode);
  if (arguments.offline) options.online = false;
  return options;
}

/// If stdout and stderr are one file, they share a tee, since two could reorder the lines.
bool are_streams_one_file() {
  struct stat out{};
  struct stat err{};
  return fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
         out.st_dev == err.st_dev && out.st_ino == err.st_ino && out.st_rdev == err.st_rdev &&
         (!S_ISCHR(out.st_mode) || isatty(STDOUT_FILENO) == 1);
}

/// Opens `/dev/null` on each closed standard stream. Otherwise a file of the store would take that
/// descriptor, and the program's output would be written into it.
void open_closed_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
}

/// Whether schedulers send this signal before they take a job's nodes away.
bool is_preemption(int signal) {
  return std::ranges::count(std::array{SIGTERM, SIGUSR1, SIGUSR2, SIGHUP, SIGXCPU}, signal) > 0;
}

/// A program that exits with 0 this long after a warning signal did not stop because of it.
constexpr std::chrono::hours warning_lifetime{1};

/// Returns the error number with which `execvp` would fail, or 0. This is checked first, so that a
/// mistyped command leaves no experiment.
int exec_error_of(const std::string& program) {
  const bool is_searched = program.find('/') == std::string::npos;
  if (is_searched && store::get_env("PATH").empty()) return 0;
  // An empty entry stands for the current folder.
  std::istringstream folders((is_searched ? store::get_env("PATH") : "") + ":");
  int error = ENOENT;
  for (std::string folder; std::getline(folders, folder, ':');) {
    const Path candidate = Path(folder) / program;
    std::error_code absent;
    if (!std::filesystem::is_regular_file(candidate, absent)) continue;
    if (access(candidate.c_str(), X_OK) == 0) return 0;
    error = EACCES;
  }
  return error;
}

std::string describe_exec_error(const std::string& program, int error) {
  return concat("cannot run ", store::in_quotes(program), ": ", std::strerror(error));
}

int refuse_program(const std::string& program, int error) {
  print_error(describe_exec_error(program, error));
  return error == ENOENT ? command_not_found : cannot_execute;
}

}  // namespace

int run_command(const std::string& store_path, const RunArguments& arguments) {
  if (arguments.command.empty()) throw UsageError(needs_dashes);
  const std::string& program = arguments.command.front();
  if (const int error = exec_error_of(program)) return refuse_program(program, error);
  open_closed_streams();
  for (const std::string& names : arguments.uncaptured) prepend("WAYPOST_NO_CAPTURE", names, ",");
  offer_comet_layer();

  Child child;
  agent::Wrapper wrapper(options_for(store_path, arguments), arguments.command);
  // `setenv` would race with the wrapper's threads, which read this process's environment.
  const std::vector<std::string> environment = agent::environment_with(wrapper.variables());
  std::list<OutputTee> tees;
  tees.emplace_back(STDOUT_FILENO,
                    [&](std::string_view text) { wrapper.log_console(text, Stream::out); });
  if (!are_streams_one_file()) {
    tees.emplace_back(STDERR_FILENO,
                      [&](std::string_view text) { wrapper.log_console(text, Stream::err); });
  }
  if (const int error = child.start(arguments.command, environment, tees.front().child_fd(),
                                    tees.back().child_fd())) {
    wrapper.end(State::failed, describe_exec_error(program, error), false);
    return refuse_program(program, error);
  }
  for (OutputTee& tee : tees) tee.start();
  bool was_preempted = false;
  bool was_terminated = false;
  std::chrono::steady_clock::time_point warned_until;
  const int status = child.wait([&](int signal) {
    was_preempted = was_preempted || is_preemption(signal);
    // The program inherits an ignored signal, as under `nohup`, and so cannot have stopped for it.
    if (is_preemption(signal) && !is_ignored(signal))
      warned_until = std::chrono::steady_clock::now() + warning_lifetime;
    if (signal == SIGWINCH) std::ranges::for_each(tees, &OutputTee::copy_window_size);
    was_terminated = was_terminated || signal == SIGTERM;
  });
  tees.clear();

  if (WIFEXITED(status) && WEXITSTATUS(status) == 0) {
    // Many programs answer a scheduler's signal by saving and exiting with 0.
    const bool was_stopped = was_terminated || std::chrono::steady_clock::now() < warned_until;
    wrapper.end(was_stopped ? State::preempted : State::finished, "", false);
  } else if (WIFEXITED(status)) {
    wrapper.end(was_preempted ? State::preempted : State::failed,
                concat("exited with status ", WEXITSTATUS(status)), WEXITSTATUS(status) > 128);
  } else {
    const int signal = WTERMSIG(status);
    wrapper.end(was_preempted || is_preemption(signal) ? State::preempted : State::failed,
                concat("ended by signal ", signal, " (", strsignal(signal), ")"), true);
    Child::die_of(signal);
  }
  return WEXITSTATUS(status);
}

}  // namespace waypost::cli
