// Makes the command line that runs a part of Waypost's Python package from a C++ program, for the
// work that needs Python's libraries: chat templates and figures.
#pragma once

#include <string>
#include <vector>

#include "store/base/environment.hpp"
#include "store/base/files.hpp"

namespace waypost::agent {

/// `script` is a file or a folder in the package. The interpreter is `WAYPOST_PYTHON`, or else the
/// `python3` on `PATH`. It need not have Waypost installed, since it is shown the package that came
/// with this program. Throws `not_found` if there is none.
inline std::vector<std::string> python_command(std::string_view script,
                                               const std::vector<std::string>& arguments) {
  std::error_code absent;
  const Path prefix =
      std::filesystem::read_symlink("/proc/self/exe", absent).parent_path().parent_path();
  // Inside a wheel, and in an installation.
  Path found = prefix / script;
  if (!exists(found, absent)) found = prefix / "lib/python/waypost" / script;
  if (!exists(found, absent)) {
    throw Error(ErrorKind::not_found,
                "this Waypost was built without its Python package, which applies chat templates "
                "and draws figures; use the wheel or the archive");
  }
  const std::string python = store::get_env("WAYPOST_PYTHON");
  std::vector<std::string> command{python.empty() ? "python3" : python, found};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

}  // namespace waypost::agent
