// Makes the command line of the Python that applies chat templates, which is `waypost._chat`.
// `waypost prepare` becomes that program, and `generate` asks it for a prompt's tokens.
#pragma once

#include <string>
#include <vector>

#include "store/base/environment.hpp"
#include "store/base/files.hpp"

namespace waypost::trainer {

/// The interpreter is `WAYPOST_PYTHON`, or else the `python3` on `PATH`. It need not have Waypost
/// installed, since it is shown the package that came with this program.
inline std::vector<std::string> chat_command(const std::vector<std::string>& arguments) {
  std::error_code absent;
  const Path prefix =
      std::filesystem::read_symlink("/proc/self/exe", absent).parent_path().parent_path();
  // Inside a wheel, and in an installation.
  Path package = prefix / "_chat";
  if (!is_directory(package, absent)) package = prefix / "lib/python/waypost/_chat";
  if (!is_directory(package, absent)) {
    throw Error(ErrorKind::not_found,
                "this Waypost was built without its Python package, which applies chat templates; "
                "use the wheel or the archive");
  }
  const std::string python = store::get_env("WAYPOST_PYTHON");
  std::vector<std::string> command{python.empty() ? "python3" : python, package};
  command.insert(command.end(), arguments.begin(), arguments.end());
  return command;
}

inline constexpr const char* no_python_cure =
    "chat templates need Python 3.10 or later with Transformers, so put it on PATH as python3, or "
    "name it in WAYPOST_PYTHON";

}  // namespace waypost::trainer
