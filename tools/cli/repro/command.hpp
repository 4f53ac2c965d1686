#pragma once

#include <string>
#include <vector>

#include "agent/start/repro_context.hpp"
#include "tools/cli/repro/recorded_launch.hpp"

namespace waypost::cli {

struct Rerun {
  store::Path store;
  store::Path directory;
  agent::ReproContext repetition;
  /// Begins the command that writes one of the parent's files.
  std::string export_command;
};

struct ShellCommand {
  /// For any POSIX shell, whose directory and variables it leaves as they are.
  std::string text;
  /// What its user has to know or supply.
  std::vector<std::string> notes;
};

ShellCommand command_for(const RecordedLaunch& original, const Rerun& rerun);

}  // namespace waypost::cli
