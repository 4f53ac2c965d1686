#pragma once

#include <sys/types.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include <waypost/error.hpp>

// Starting the helpers that a run needs: the uploader, and git.
namespace waypost::agent {

using Variables = std::map<std::string, std::string>;

/// This process's variables as `NAME=value`, with these added or replaced.
WAYPOST_API std::vector<std::string> environment_with(const Variables& changes);

/// `streams` become its stdin, stdout and stderr, where -1 is `/dev/null`. It gets a session of its
/// own, which keeps Ctrl-C from it. Returns 0 or an error number.
int spawn(std::vector<std::string> words, std::vector<std::string> environment,
          const std::array<int, 3>& streams, pid_t& pid);

}  // namespace waypost::agent
