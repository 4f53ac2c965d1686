#include "store/index/store.hpp"

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::store {
namespace {

Path locate(const Path& chosen, const Settings& settings) {
  Path root = chosen;
  if (root.empty()) root = get_env("WAYPOST_STORE");
  if (root.empty()) root = settings.get("comet", "offline_directory");
  if (root.empty()) root = ".waypost";
  root = expand_home(root);
  std::error_code error;
  const Path absolute = std::filesystem::absolute(root, error);
  if (error) {
    throw Error(ErrorKind::io, concat("cannot find the store ", root, ": the current directory is ",
                                      "gone; give an absolute path"));
  }
  // Not `lexically_normal`: what ".." means after a link is the filesystem's to say.
  Path clean;
  for (const Path& part : absolute) {
    if (!part.empty() && part != ".") clean /= part;
  }
  return clean;
}

}  // namespace

Store::Store(const Path& chosen, const Settings& settings) : root_(locate(chosen, settings)) {}

std::string Store::option() const { return "--store " + shell_quote(root_.native()); }

void Store::create() const {
  if (make_folders(root_)) write_synced(root_ / ".gitignore", "*\n");
}

void Store::require() const {
  if (is_present(root_)) return;
  throw Error(ErrorKind::not_found,
              concat("there is no store at ", root_, "; name one with --store or WAYPOST_STORE"));
}

bool Store::has(std::string_view key) const {
  if (is_present(folder_of(key))) return true;
  if (!is_present(root_)) return false;
  File::open_to_read(root_);  // NFS may remember that the name was absent; this makes it ask again.
  return is_present(folder_of(key));
}

std::vector<std::string> Store::keys() const {
  std::vector<std::string> names = list_folder(root_);
  std::erase_if(names, [](const std::string& name) { return !is_key(name); });
  return names;
}

}  // namespace waypost::store
