#include <algorithm>

#include "store/base/text.hpp"
#include "store/gc/maintenance.hpp"
#include "store/read/metadata.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/query/only_copies.hpp"

namespace waypost::cli {
namespace {

std::string joined(const std::vector<std::string>& phrases) {
  std::string text;
  for (const std::string& phrase : phrases) text += (text.empty() ? "" : "; ") + phrase;
  return text;
}

std::uint64_t bytes_in(const store::Path& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  return bytes;
}

/// The start of a key is enough to look at an experiment, but one letter must not delete it.
void require_whole_references(const store::Store& store,
                              const std::vector<std::string>& references) {
  for (const std::string& reference : references) {
    const std::string key = store.resolve(reference);
    if (key == reference ||
        store::Metadata(store::Experiment(store.folder_of(key)).history()).name == reference) {
      continue;
    }
    throw UsageError(store::concat("--delete takes a whole key or a name, and ",
                                   store::in_quotes(reference), " is only the start of ", key));
  }
}

class Cleaner {
 public:
  explicit Cleaner(const GcArguments& arguments) : arguments_(&arguments) {}

  void clean(store::Experiment& experiment) {
    if (arguments_->deletes) {
      remove(experiment);
      return;
    }
    // Another `gc` or a resumed run may do the same chores, and take a file from under one. What
    // is then still to do shows at a new look.
    const auto is_gone = [](const Error& error) { return error.kind() == ErrorKind::not_found; };
    std::vector<Error> failures = tidy(experiment);
    for (int looks = 1; looks < looks_max && std::ranges::any_of(failures, is_gone); ++looks)
      failures = tidy(store::Experiment(experiment.folder()));
    report(failures);
  }

  void run(const std::string& subject, const std::vector<store::GcTask>& tasks) {
    std::vector<Error> failures;
    try_each(subject, tasks, failures);
    report(failures);
  }

  [[nodiscard]] std::size_t chore_count() const { return chore_count_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  static constexpr int looks_max = 20;

  void remove(store::Experiment& experiment) {
    store::GcTask deletion = store::plan_deletion(experiment, arguments_->force);
    const query::OnlyCopies only(experiment);
    if (!only.losses.empty() && !arguments_->force) {
      throw Error(ErrorKind::invalid,
                  store::concat("not deleted, since no server has ", joined(only.losses),
                                "; `waypost upload --checkpoints all` sends what can go, and "
                                "--force deletes the rest"));
    }
    deletion.description +=
        store::concat(" (", store::format_bytes(bytes_in(experiment.folder())), ")");
    std::vector<std::string> lost = only.losses;
    lost.insert(lost.end(), only.superseded.begin(), only.superseded.end());
    if (!lost.empty()) deletion.description += ", with the only copy of " + joined(lost);
    run(experiment.key(), {deletion});
  }

  std::vector<Error> tidy(const store::Experiment& experiment) {
    std::vector<Error> failures;
    const std::vector<store::GcTask> leftovers = store::plan_recovery(experiment);
    try_each(experiment.key(), leftovers, failures);
    // Sealing has made databases that the merge should take too.
    try_each(experiment.key(),
             leftovers.empty() || arguments_->dry_run
                 ? store::plan_compaction(experiment)
                 : store::plan_compaction(store::Experiment(experiment.folder())),
             failures);
    return failures;
  }

  /// One that fails holds up no other.
  void try_each(const std::string& subject, const std::vector<store::GcTask>& tasks,
                std::vector<Error>& failures) {
    for (const store::GcTask& task : tasks) {
      ++chore_count_;
      try {
        if (!arguments_->dry_run) task.run();
        print_line(
            store::concat(subject, arguments_->dry_run ? ": would " : ": did ", task.description));
      } catch (const Error& error) {
        failures.emplace_back(error.kind(), store::concat(subject, ": could not ", task.description,
                                                          ": ", error.what()));
      }
    }
  }

  void report(const std::vector<Error>& failures) {
    for (const Error& failure : failures) print_error(failure.what());
    has_failed_ |= !failures.empty();
  }

  const GcArguments* arguments_;
  std::size_t chore_count_ = 0;
  bool has_failed_ = false;
};

}  // namespace

int gc(const std::string& store_path, const GcArguments& arguments) {
  const store::Store store = existing_store(store_path);
  if (arguments.deletes) require_whole_references(store, arguments.keys);
  Cleaner cleaner(arguments);
  const bool all_were_read =
      for_each_experiment(store, select_keys(store, arguments.keys),
                          [&](store::Experiment& one) { cleaner.clean(one); });
  if (arguments.keys.empty()) cleaner.run("the store", store::plan_store_cleanup(store));
  if (all_were_read && cleaner.chore_count() == 0) print_error("there is nothing to clean up");
  return all_were_read && !cleaner.has_failed() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
