// `waypost du`: prints what store/index/disk_usage.hpp measures, with the largest experiment last.

#include <algorithm>

#include "store/base/text.hpp"
#include "store/index/disk_usage.hpp"
#include "store/index/index.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"

namespace waypost::cli {
namespace {

struct MeasuredExperiment {
  std::string key;
  std::string name;
  store::ExperimentUsage usage;
};

Json usage_json(const store::ExperimentUsage& usage) {
  Json json;
  for (const auto& [kind, part] : {std::pair("records", usage.records),
                                   {"checkpoints", usage.checkpoints},
                                   {"artifacts", usage.artifacts},
                                   {"files", usage.files},
                                   {"other", usage.other},
                                   {"total", usage.total()},
                                   {"shared", usage.shared}}) {
    json[kind] = {{"bytes", part.bytes}, {"files", part.files}};
  }
  return json;
}

Row usage_row(const std::string& label, const store::ExperimentUsage& usage) {
  Row row{label};
  for (const store::Usage& part : {usage.records, usage.checkpoints, usage.artifacts, usage.files,
                                   usage.other, usage.total(), usage.shared}) {
    row.push_back(part.files == 0 ? "-"
                                  : concat(store::format_bytes(part.bytes), " in ", part.files));
  }
  return row;
}

}  // namespace

int du(const std::string& store_path, const std::vector<std::string>& references, bool as_json) {
  const store::Store store = existing_store(store_path);
  std::vector<std::string> keys = select_keys(store, references);
  std::ranges::sort(keys);
  std::map<std::string, std::string> names;
  // One that cannot be opened takes space too, and is listed without a name.
  store::for_each_summary(store, [&](const store::Summary& one) { names[one.key] = one.name; });
  store::UsageMeter meter;
  std::vector<MeasuredExperiment> all;
  int status = exit_ok;
  for (const std::string& key : keys) {
    try {
      all.push_back({key, names[key], meter.measure(store.folder_of(key))});
    } catch (const Error& error) {
      print_error(error.what());
      status = exit_failure;
    }
  }
  const store::ExperimentUsage sum = meter.sum();
  std::ranges::stable_sort(all, {}, [](const auto& one) { return one.usage.total().bytes; });
  if (as_json) {
    Json json = usage_json(sum);
    Json& experiments = json["experiments"] = Json::array();
    for (const auto& [key, name, usage] : all) {
      experiments.push_back(usage_json(usage));
      experiments.back().update({{"key", key}, {"name", store::text_or_null(name)}});
    }
    print(store::dump(json) + "\n");
  } else {
    std::vector<Row> rows{
        {"EXPERIMENT", "RECORDS", "CHECKPOINTS", "ARTIFACTS", "FILES", "OTHER", "TOTAL", "SHARED"}};
    for (const auto& [key, name, usage] : all)
      rows.push_back(usage_row(store::experiment_label(name, key), usage));
    rows.push_back(usage_row("all of these", sum));
    print_table(rows, Heading::first_row, {"OTHER", "SHARED"});
  }
  flush_output();
  return status;
}

}  // namespace waypost::cli
