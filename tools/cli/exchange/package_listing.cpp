#include "tools/cli/exchange/package_listing.hpp"

#include "store/base/text.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/query/description.hpp"

namespace waypost::cli {

void print_listing(const store::ExperimentPackage& package, const Path& folder) {
  store::Experiment experiment(folder);
  Json full = query::describe(experiment);
  for (Json& checkpoint : full.at("checkpoints")) {
    checkpoint["path"] = Path(checkpoint.at("path").get<std::string>()).lexically_relative(folder);
  }
  print_description(full, Verbosity::everything);
  std::vector<Row> rows{{"SIZE", "MEMBER"}};
  for (const store::PackageEntry& entry : package.entries)
    rows.push_back({store::format_bytes(entry.digest.bytes), entry.path});
  print("\n");
  print_table(rows);
  print("\n");
}

}  // namespace waypost::cli
