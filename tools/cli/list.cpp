#include <algorithm>

#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/description.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/selection.hpp"

namespace waypost::cli {

int list(const std::string& store_path, bool as_json) {
  const store::Store store = existing_store(store_path);
  std::vector<store::Json> found;
  bool is_sound = true;
  const bool all_were_read =
      for_each_experiment(store, select_keys(store, {}), [&](const store::Experiment& experiment) {
        found.push_back(describe_briefly(experiment));
        is_sound &= report_problems(experiment) == all_done;
      });
  std::ranges::stable_sort(
      found, {}, [](const store::Json& one) { return one.at("created").get<std::int64_t>(); });
  if (as_json) {
    print(store::dump(found) + "\n");
  } else {
    std::vector<Row> rows{{"KEY", "NAME", "PROJECT", "STATE", "LAST SEEN"}};
    for (const store::Json& one : found) {
      rows.push_back({cell_of(one.at("key")), cell_of(one.at("name")), cell_of(one.at("project")),
                      cell_of(one.at("state")), store::format_time(one.at("last_seen"))});
    }
    print_table(rows);
  }
  return all_were_read && is_sound ? all_done : not_done;
}

}  // namespace waypost::cli
