#pragma once

#include <optional>
#include <string>
#include <vector>

#include <waypost/run.hpp>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

namespace waypost::agent {

/// The detail `git`, without any password or token in the origin.
store::Json describe_git(const GitState& git);

/// Asks the program `git` about a folder. It writes nothing there, and fetches nothing.
class WAYPOST_API GitQuery {
 public:
  /// Notes the environment and, with no folder, the current one, so that any thread can ask later.
  explicit GitQuery(store::Path folder = {});

  /// Empty outside a repository, before its first commit, and without git.
  [[nodiscard]] std::optional<GitState> state() const;
  /// The changes to tracked files since the commit, with only the names of binary files and of
  /// credential files. Throws `Error` if they are over 16 MiB, or git takes over a minute.
  [[nodiscard]] std::string patch() const;

 private:
  /// What it printed, if it succeeded.
  [[nodiscard]] std::optional<std::string> ask(const std::vector<std::string>& question) const;

  store::Path folder_;
  std::vector<std::string> environment_;
};

}  // namespace waypost::agent
