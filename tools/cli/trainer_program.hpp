// Finds `waypost-train`, which is a program of its own so that the tracker needs no LibTorch.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <vector>

#include "store/base/environment.hpp"
#include "store/base/files.hpp"
#include "store/base/text.hpp"

namespace waypost::cli {

/// Returns the `waypost-train` that is beside this program, beside the command that started it, or
/// else on `PATH`. A wheel's command lies in another folder than its program. Throws `not_found`.
inline Path find_trainer() {
  std::error_code unknown;
  std::vector<Path> folders{std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path(),
                            Path(program_invocation_name).parent_path()};
  const std::string search_path = store::get_env("PATH");
  for (const std::string_view folder : store::split(search_path, ":")) folders.emplace_back(folder);
  for (const Path& folder : folders) {
    Path program = folder / "waypost-train";
    if (!folder.empty() && access(program.c_str(), X_OK) == 0) return program;
  }
  throw Error(ErrorKind::not_found,
              "waypost-train is neither beside this program nor on PATH; build it against your "
              "PyTorch with `pip install --no-index -f dist dist/waypost_train.tar.gz`");
}

}  // namespace waypost::cli
