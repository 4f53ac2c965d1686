// Reads a repository's state by running the program `git`. A run records this at its start
// (run/environment_collector.hpp), and `waypost repro` compares it with the present state.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <waypost/run.hpp>

#include "store/base/files.hpp"
#include "store/base/json.hpp"

namespace waypost::agent {

/// Returns the value of the detail `git`, without any password or token in the origin.
Json describe_git(const GitState& git);

/// Queries the repository around one folder. A query writes nothing there and fetches nothing. Any
/// thread may use the object. Each query throws `invalid` if git prints over 16 MiB or takes over a
/// minute.
class WAYPOST_API GitQuery {
 public:
  /// An empty `folder` means the current one. The constructor copies the environment, so that a
  /// later query is safe while another thread changes it.
  explicit GitQuery(Path folder = {});

  /// Returns nothing outside a repository, before its first commit, or if git is not installed.
  [[nodiscard]] std::optional<GitState> state() const;
  /// Returns the changes to tracked files since the last commit, as a patch. Binary files and
  /// credential files appear only by name.
  [[nodiscard]] std::string patch() const;

 private:
  /// Returns git's standard output, or nothing if git failed or could not be started.
  [[nodiscard]] std::optional<std::string> run_git(
      const std::vector<std::string>& git_arguments) const;

  Path folder_;
  std::vector<std::string> environment_;
};

}  // namespace waypost::agent
