#include "tools/cli/commands.hpp"
#include "tools/cli/description.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/selection.hpp"

namespace waypost::cli {

int show(const std::string& store_path, const std::string& reference, bool as_json) {
  const store::Store store = existing_store(store_path);
  store::Experiment experiment(store.folder_of(store.resolve(reference)));
  const store::Json full = describe_fully(experiment);
  if (as_json) {
    print(store::dump(full) + "\n");
  } else {
    print_description(full, Extent::usual);
  }
  flush_output();
  for (const std::string& fork : experiment.history().forks) complain(fork);
  return report_problems(experiment);
}

}  // namespace waypost::cli
