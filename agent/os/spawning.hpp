// Starts other programs: the uploader and git for a run, and the helpers of `waypost run`. The
// functions marked `WAYPOST_API` are exported for the `waypost` command, and are not public API.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <waypost/error.hpp>

namespace waypost::agent {

using Variables = std::map<std::string, std::string>;

/// Returns this process's environment as `NAME=value` strings, with `changes` added or replaced.
WAYPOST_API std::vector<std::string> environment_with(const Variables& changes);

/// Returns the null-terminated array that `exec` takes for arguments or for an environment. It
/// points into `strings`, which must outlive it unchanged.
WAYPOST_API std::vector<char*> to_argv(std::vector<std::string>& strings);

/// Which of the signals to this process's group reach a spawned program.
enum class SignalDelivery : std::uint8_t {
  /// None do, so Ctrl-C does not stop the program.
  own_session,
  /// All do.
  same_group,
  /// All are blocked, and stay pending in the program.
  same_group_blocked,
};

/// Starts `arguments[0]`, which is looked up on `PATH`. `streams` become its stdin, stdout and
/// stderr, where -1 stands for `/dev/null`. Returns 0 and sets `pid`, or returns an error number.
/// It does not fork, so any thread may call it. The caller reaps the process.
WAYPOST_API int spawn(std::vector<std::string> arguments, std::vector<std::string> environment,
                      const std::array<int, 3>& streams, pid_t& pid,
                      SignalDelivery signals = SignalDelivery::own_session);

}  // namespace waypost::agent
