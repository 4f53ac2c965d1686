// `waypost show`: prints one experiment's description, as JSON or as the tables of
// description_text.hpp.
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/cli/viewing/sparkline.hpp"
#include "tools/query/description.hpp"

namespace waypost::cli {

int show(const std::string& store_path, const std::string& reference, bool as_json) {
  store::Experiment experiment(find_folder(existing_store(store_path), reference));
  // Either way every point is read, so that all damage is found. For the tables, the sparklines do
  // that.
  Json full =
      query::describe(experiment, as_json ? store::ScanDepth::points : store::ScanDepth::chunks);
  if (as_json) {
    print(store::dump(full) + "\n");
  } else {
    auto metric = full.at("metrics").begin();
    for (const auto& [key, pieces] : experiment.history().series)
      (*metric++)["sparkline"] = sparkline_of(experiment, key);
    print_description(full, Verbosity::usual);
  }
  flush_output();
  for (const std::string& fork : experiment.history().diverged_launches) print_error(fork);
  return report_problems(experiment);
}

}  // namespace waypost::cli
