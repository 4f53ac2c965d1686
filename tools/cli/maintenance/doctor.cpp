// `waypost doctor`: checks that the store's filesystem is fit for use and that every experiment
// reads back whole, or probes a real Comet server (uploader/comet/probe.hpp). It repairs nothing.

#include <unistd.h>

#include <algorithm>
#include <ranges>

#include "store/artifacts/versions.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/gc/maintenance.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "uploader/comet/probe.hpp"
#include "uploader/uploader.hpp"

namespace waypost::cli {
namespace {

/// Room for a full journal, its database and a full queue.
constexpr std::uint64_t free_bytes_least = 64 * store::mebibyte;

/// Tries the one thing that the store needs of a filesystem beyond plain files: that a name can
/// be claimed only once.
std::vector<std::string> probe_claims(const Path& root) {
  const Path probe = root / (store::random_hex(32) + ".tmp");
  std::vector<std::string> problems;
  try {
    const bool first_won = store::claim_folder(probe, "probe.json", Json::object()).won;
    const bool second_won = store::claim_folder(probe, "probe.json", Json::object()).won;
    if (!first_won || second_won) {
      problems.emplace_back(
          "this filesystem lets a rename replace a folder that is not empty, so two "
          "jobs could both create one key; put the store on another filesystem");
    }
  } catch (const Error& error) {
    problems.emplace_back(error.what());
  }
  store::try_remove_tree(probe);
  return problems;
}

std::vector<std::string> check_filesystem(const Path& root) {
  const store::Filesystem filesystem = store::filesystem_of(root);
  const bool is_writable = access(root.c_str(), W_OK) == 0;
  print_table(
      {{"store", concat(root, is_writable ? "" : " (read-only)")},
       {"filesystem",
        filesystem.name + (filesystem.is_local ? ": a logging call writes before it returns"
                                               : ": a logging call queues, and a thread writes")},
       {"free space", store::format_bytes(filesystem.free_bytes)}},
      Heading::none);
  if (filesystem.is_in_memory)
    print_error(
        "the store is on tmpfs, which is memory and may be erased when the job ends; use a disk");
  if (!is_writable) return {};
  std::vector<std::string> problems = probe_claims(root);
  if (filesystem.free_bytes < free_bytes_least) {
    problems.push_back(
        concat("less than ", store::format_bytes(free_bytes_least), " is free; free some space"));
  }
  return problems;
}

/// A reference that no alias means has been replaced by a later version, and one whose data is not
/// here may belong to another machine. Neither is a problem.
std::vector<std::string> changed_references(const store::Store& store,
                                            const std::vector<std::string>& keys) {
  std::vector<std::string> problems;
  const store::ArtifactCatalog catalog(store);
  for (const store::ArtifactVersion& version : std::views::values(catalog.versions())) {
    const auto is_to_check = [&](const store::ArtifactUse& made) {
      std::error_code unknown;
      return std::filesystem::exists(made.record.uri, unknown) &&
             std::ranges::count(keys, made.key) > 0;
    };
    if (version.aliases.empty() || std::ranges::none_of(version.made, is_to_check)) continue;
    try {
      store::intact_copy_of(version, store);
    } catch (const Error& error) {
      problems.push_back(concat(error.what(), "; add it again to accept the change"));
    }
  }
  return problems;
}

}  // namespace

int probe_comet() {
  uploader::Uploader uploader(store::Settings(), {});
  print_error(concat("this makes two experiments of made-up data in the project ",
                     uploader::probe_project, " at ", uploader.server().origin,
                     ", which you can delete afterwards"));
  uploader.probe([&](const std::string& question, const std::string& answer) {
    print_line(question + ": " + uploader.comet().sanitize(answer));
    flush_output();
  });
  return exit_ok;
}

int doctor(const std::string& store_path, const std::vector<std::string>& references) {
  // The tracker is whole without a trainer, so this has no part in the status.
  if (references.empty()) report_trainer(false);
  const store::Store store = existing_store(store_path);
  const std::vector<std::string> keys = select_keys(store, references);
  std::size_t problem_count = 0;
  const auto report = [&](const std::string& subject, const std::vector<std::string>& problems) {
    for (const std::string& problem : problems) print_line(concat(subject, ": ", problem));
    problem_count += problems.size();
  };
  report("the store", check_filesystem(store.root()));
  std::size_t read_count = 0;
  for_each_experiment(store, keys, [&](store::Experiment& experiment) {
    const std::string label = store::experiment_label(experiment);
    report(label, store::verify_experiment(experiment));
    for (const std::string& fork : experiment.history().diverged_launches)
      print_error(concat(label, ": ", fork));
    ++read_count;
  });
  report("the store", changed_references(store, keys));
  problem_count += keys.size() - read_count;
  print_line(
      concat("checked ", store::pluralize(keys.size(), "experiment"), ": ",
             problem_count == 0 ? "all is well" : store::pluralize(problem_count, "problem")));
  return problem_count == 0 ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
