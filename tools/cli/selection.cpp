#include "tools/cli/selection.hpp"

#include <algorithm>

#include "store/settings.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"

namespace waypost::cli {

store::Store existing_store(const std::string& path) {
  store::Store found(path, store::Settings());
  found.require();
  return found;
}

std::vector<std::string> select_keys(const store::Store& store,
                                     const std::vector<std::string>& references) {
  if (references.empty()) return store.keys();
  std::vector<std::string> keys;
  for (const std::string& reference : references) {
    std::string key = store.resolve(reference);
    if (std::ranges::count(keys, key) == 0) keys.push_back(std::move(key));
  }
  return keys;
}

bool for_each_experiment(const store::Store& store, const std::vector<std::string>& keys,
                         const std::function<void(store::Experiment&)>& use) {
  bool all_went_well = true;
  for (const std::string& key : keys) {
    try {
      store::Experiment experiment(store.folder_of(key));
      use(experiment);
    } catch (const std::exception& error) {
      complain(store::concat(key, ": ", error.what()));
      all_went_well = false;
    }
  }
  return all_went_well;
}

int report_problems(const store::Experiment& experiment) {
  for (const std::string& problem : experiment.problems()) complain(problem);
  return experiment.problems().empty() ? all_done : not_done;
}

}  // namespace waypost::cli
