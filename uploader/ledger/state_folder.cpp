#include "uploader/ledger/state_folder.hpp"

#include <sys/stat.h>

#include <waypost/error.hpp>

#include "store/base/environment.hpp"

namespace waypost::uploader {

Path state_folder() { return store::xdg_folder("XDG_STATE_HOME", ".local/state"); }

void restrict_state_folder() {
  const Path root = state_folder();
  if (root.empty()) return;
  for (const Path& folder : {root, root / fallback_ledgers_folder, root / carried_folder})
    ::chmod(folder.c_str(), S_IRWXU);
}

Path make_state_folder(std::string_view name) {
  const Path root = state_folder();
  if (root.empty()) throw Error(ErrorKind::io, "there is no home folder; set XDG_STATE_HOME");
  for (const Path& folder : {root, root / name}) {
    store::make_folders(folder);
    if (::chmod(folder.c_str(), S_IRWXU) != 0) store::throw_system_error("make private", folder);
  }
  return root / name;
}

}  // namespace waypost::uploader
