#include "agent/os/python_packages.hpp"

#include <algorithm>

#include "store/base/text.hpp"

namespace waypost::agent {

std::map<std::string, std::string> installed_packages(const std::vector<Path>& folders) {
  std::map<std::string, std::string> versions;
  for (const Path& folder : folders) {
    try {
      for (const std::string& entry : store::list_folder(folder)) {
        if (!entry.ends_with(".dist-info") && !entry.ends_with(".egg-info")) continue;
        // The stem is NAME-VERSION, and an egg's may go on with -pyX.Y.
        const std::string stem = entry.substr(0, entry.rfind('.'));
        const std::size_t dash = stem.find('-');
        if (dash == std::string::npos) continue;
        std::string name = store::lower_case(stem.substr(0, dash));
        std::ranges::replace(name, '_', '-');
        versions.emplace(name, stem.substr(dash + 1, stem.find('-', dash + 1) - dash - 1));
      }
    } catch (const Error&) {
      continue;  // `sys.path` also names zip files, and folders that cannot be read.
    }
  }
  return versions;
}

}  // namespace waypost::agent
