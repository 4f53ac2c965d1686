// Writes the shell command that repeats a recorded launch: its directory, variables, launcher, and
// the program or the trainer's recipe. shell_line.hpp does the quoting.
#pragma once

#include <string>
#include <vector>

#include "agent/start/repro_context.hpp"
#include "tools/cli/repro/recorded_launch.hpp"

namespace waypost::cli {

/// Where and how the launch is to run again.
struct Rerun {
  Path store;
  Path directory;
  /// The new run's key, its parent and its first step. The command passes these on in a variable.
  agent::ReproContext context;
  /// The start of the command that writes one of the parent's files. The file's name is appended.
  std::string export_command;
};

struct ShellCommand {
  /// The command, for any POSIX shell. It leaves that shell's directory and variables as they are.
  std::string text;
  /// What the user has to know or supply before running the command.
  std::vector<std::string> notes;
};

/// Throws `not_found` if the launch ran in a notebook or at a prompt.
ShellCommand command_for(const RecordedLaunch& launch, const Rerun& rerun);

}  // namespace waypost::cli
