#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/cli/viewing/sparkline.hpp"
#include "tools/query/description.hpp"

namespace waypost::cli {

int show(const std::string& store_path, const std::string& reference, bool as_json) {
  store::Experiment experiment(folders_of(existing_store(store_path), {reference}).front());
  // A sparkline reads every point, and so finds any damage.
  store::Json full =
      query::describe(experiment, as_json ? query::ScanDepth::points : query::ScanDepth::chunks);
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
