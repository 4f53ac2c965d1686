#include "store/base/environment.hpp"

#include <cstdlib>

namespace waypost::store {

std::string get_env(const char* name) {
  const char* const value = std::getenv(name);
  return value == nullptr ? "" : value;
}

std::string expand_home(const std::string& path) {
  const std::string home = get_env("HOME");
  return path.starts_with("~/") && !home.empty() ? home + path.substr(1) : path;
}

std::filesystem::path xdg_folder(const char* variable, std::string_view default_in_home) {
  // The XDG specification ignores a relative path, but ledgers are kept under such paths, and an
  // uploader that lost its ledger would have to read everything back.
  if (const std::string chosen = get_env(variable); !chosen.empty())
    return std::filesystem::absolute(chosen) / "waypost";
  const std::string home = get_env("HOME");
  return home.empty() ? "" : std::filesystem::absolute(home) / default_in_home / "waypost";
}

}  // namespace waypost::store
