// Describes this process and its machine: the host, the Slurm job and the command line.
// run/environment_collector.hpp records these as details, and start/ uses the command to recognize
// the ranks of one program. Nothing here looks up a name, so a slow DNS or LDAP server cannot stall
// a start.
#pragma once

#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

namespace waypost::agent {

/// Returns the value of the detail `host`.
Json describe_host();

/// Returns Slurm's variables for the job's identity and resources, as a map that is empty outside
/// Slurm.
Json describe_job();

/// Returns what `waypost repro` needs to run `command` again: the command, its folder, the allowed
/// variables and its launcher. The caller must mask the secrets in it.
Json describe_start(const std::vector<std::string>& command);

/// Returns the folder from which this program, whose command is `command`, was started, even if the
/// program has since changed its current folder.
Path starting_directory(const std::vector<std::string>& command);

/// Returns the arguments of a process, its program first. `process` is a pid or "self". Throws
/// `Error` if the process is gone.
std::vector<std::string> command_line(const std::string& process = "self");

}  // namespace waypost::agent
