// `waypost gc`. store/gc/maintenance.hpp plans the tasks: recovery, compaction and deletion. This
// file runs them or lists them, and refuses to delete the only copy of something without `--force`.

#include <algorithm>

#include <fmt/ranges.h>

#include "store/base/text.hpp"
#include "store/gc/hard_links.hpp"
#include "store/gc/maintenance.hpp"
#include "store/index/artifact_catalog.hpp"
#include "store/index/disk_usage.hpp"
#include "store/index/resolve.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/labels.hpp"
#include "store/read/metadata.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/query/only_copies.hpp"

namespace waypost::cli {
namespace {

std::string joined(const std::vector<std::string>& phrases) {
  return fmt::format("{}", fmt::join(phrases, "; "));
}

/// A task's description begins with a regular verb, such as "seal" or "merge".
std::string in_past_tense(std::string description) {
  const std::size_t verb_end = description.find(' ');
  return description.insert(verb_end, description[verb_end - 1] == 'e' ? "d" : "ed");
}

/// Resolves the references of `--delete` and `--prune`. The start of a key is enough to view an
/// experiment, but one mistyped character must not delete it.
std::vector<std::string> resolve_exactly(const store::Store& store,
                                         std::vector<std::string> references) {
  store::Resolver resolver(store);
  for (std::string& reference : references) {
    const std::string key = resolver.resolve(reference);
    if (!resolver.is_exact(reference)) {
      throw UsageError(concat("deleting takes a whole key or a name, and ",
                              store::in_quotes(reference), " is only the start of ", key));
    }
    reference = key;
  }
  return references;
}

/// Runs the tasks of one command, and prints a line for each.
class Cleaner {
 public:
  Cleaner(const store::Store& store, const GcArguments& arguments)
      : store_(&store), arguments_(&arguments), duplicates_(arguments.dry_run) {}

  void clean(store::Experiment& experiment) {
    if (arguments_->deletes) {
      remove(experiment);
      return;
    }
    if (arguments_->prunes || !arguments_->checkpoints.empty()) {
      prune(experiment);
      return;
    }
    if (arguments_->frees_verified) {
      free_verified(experiment);
      return;
    }
    run(store::experiment_label(experiment), duplicates_.plan(experiment));
    // Another `gc` or a resumed run may do the same tasks, and remove a file from under this one.
    // Opening the experiment again shows what is still to do.
    const auto is_gone = [](const Error& error) { return error.kind() == ErrorKind::not_found; };
    std::vector<Error> failures = tidy(experiment);
    for (int tries = 1; tries < tries_max && std::ranges::any_of(failures, is_gone); ++tries)
      failures = tidy(store::Experiment(experiment.folder()));
    report(failures);
  }

  void run(const std::string& subject, const std::vector<store::GcTask>& tasks) {
    report(try_each(subject, tasks));
  }

  [[nodiscard]] std::size_t task_count() const { return task_count_; }
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  static constexpr int tries_max = 20;

  void remove(store::Experiment& experiment) {
    store::GcTask deletion = store::plan_deletion(experiment, arguments_->force);
    const query::OnlyCopies only(experiment);
    const std::vector<std::string> artifacts = artifacts_lost_with(experiment, only.losses);
    require_copies_or_force(only.losses);
    const store::ExperimentUsage usage = store::UsageMeter().measure(experiment.folder());
    deletion.description +=
        concat(" (", store::format_bytes(usage.total().bytes - usage.shared.bytes),
               usage.shared.bytes == 0 ? ""
                                       : concat(", while ", store::format_bytes(usage.shared.bytes),
                                                " stay through other hard links"),
               ")");
    std::vector<std::string> lost = only.losses;
    lost.insert(lost.end(), only.superseded.begin(), only.superseded.end());
    if (!lost.empty()) deletion.description += ", though no server has " + joined(lost);
    if (!artifacts.empty()) deletion.description += ", and with it " + joined(artifacts);
    run(store::experiment_label(experiment), {deletion});
  }

  /// A server's copy does not serve the runs here, so what they depend on takes `--force` too.
  [[nodiscard]] std::vector<std::string> artifacts_lost_with(
      const store::Experiment& experiment, const std::vector<std::string>& unsent) const {
    if (store::artifact_records(experiment.history()).empty()) return {};
    const store::ArtifactCatalog catalog(*store_);
    std::vector<std::string> lost = catalog.dependents_of(experiment.key());
    if (!lost.empty() && !arguments_->force) {
      throw Error(ErrorKind::invalid,
                  concat("not deleted, since the store would lose ", joined(lost),
                         unsent.empty() ? "" : ", and no server has " + joined(unsent),
                         "; --force deletes it anyway"));
    }
    for (const store::ArtifactRecord* made :
         catalog.records_of(experiment.key(), store::ArtifactRecord::Action::made)) {
      const bool is_latest =
          catalog.find(made->name, made->digest)->aliases.contains(store::latest_alias);
      lost.push_back(concat("its copy of ", made->label(), is_latest ? ", the latest" : ""));
    }
    return lost;
  }

  void prune(store::Experiment& experiment) {
    const std::vector<store::StoredCheckpoint> surplus =
        store::surplus_checkpoints(experiment, parse_checkpoint_choice(arguments_->checkpoints));
    if (surplus.empty()) return;
    store::GcTask pruning = store::plan_pruning(experiment, surplus, {}, arguments_->force);
    const query::OnlyCopies only(experiment);
    std::vector<std::string> lost;
    for (const store::StoredCheckpoint& one : surplus) {
      const auto found = only.checkpoint_losses.find(one.first().folder);
      if (found != only.checkpoint_losses.end()) lost.push_back(found->second);
    }
    require_copies_or_force(lost);
    if (!lost.empty()) pruning.description += ", though no server has " + joined(lost);
    run(store::experiment_label(experiment), {pruning});
  }

  /// An experiment that may still be running is passed over, since it may need what it has.
  void free_verified(store::Experiment& experiment) {
    if (!std::ranges::all_of(experiment.attempts(), &store::Attempt::is_terminated) ||
        experiment.is_disabled()) {
      return;
    }
    const query::OnlyCopies only(experiment, uploader::Proof::verified);
    std::vector<store::StoredCheckpoint> checkpoints =
        store::surplus_checkpoints(experiment, store::CheckpointChoice::none);
    std::erase_if(checkpoints, [&](const store::StoredCheckpoint& one) {
      return only.checkpoint_losses.contains(one.first().folder);
    });
    const std::vector<store::FileDigest> files = query::verified_files(experiment);
    if (checkpoints.empty() && files.empty()) return;
    run(store::experiment_label(experiment),
        {store::plan_pruning(experiment, checkpoints, files, false)});
  }

  void require_copies_or_force(const std::vector<std::string>& losses) const {
    if (losses.empty() || arguments_->force) return;
    throw Error(ErrorKind::invalid,
                concat("not deleted, since no server has ", joined(losses),
                       "; `waypost upload --checkpoints all` uploads what it can, and --force "
                       "deletes it anyway"));
  }

  /// Recovers and compacts one experiment, and returns the errors.
  std::vector<Error> tidy(const store::Experiment& experiment) {
    const std::vector<store::GcTask> recovery = store::plan_recovery(experiment);
    const std::string label = store::experiment_label(experiment);
    std::vector<Error> failures = try_each(label, recovery);
    // Recovery seals journals into databases, which compaction sees only in a fresh view.
    const std::vector<store::GcTask> compaction =
        recovery.empty() || arguments_->dry_run
            ? store::plan_compaction(experiment)
            : store::plan_compaction(store::Experiment(experiment.folder()));
    std::ranges::move(try_each(label, compaction), std::back_inserter(failures));
    return failures;
  }

  /// Runs every task, even after one has failed, and returns the errors.
  std::vector<Error> try_each(const std::string& subject, const std::vector<store::GcTask>& tasks) {
    std::vector<Error> failures;
    for (const store::GcTask& task : tasks) {
      ++task_count_;
      try {
        if (!arguments_->dry_run) task.run();
        print_line(concat(
            subject, ": ",
            arguments_->dry_run ? "would " + task.description : in_past_tense(task.description)));
      } catch (const Error& error) {
        failures.emplace_back(
            error.kind(), concat(subject, ": could not ", task.description, ": ", error.what()));
      }
    }
    return failures;
  }

  void report(const std::vector<Error>& failures) {
    for (const Error& failure : failures) print_error(failure.what());
    has_failed_ |= !failures.empty();
  }

  const store::Store* store_;
  const GcArguments* arguments_;
  store::DuplicateFinder duplicates_;
  std::size_t task_count_ = 0;
  bool has_failed_ = false;
};

}  // namespace

int gc(const std::string& store_path, const GcArguments& arguments) {
  const bool deletes_by_rule =
      arguments.deletes || arguments.prunes || !arguments.checkpoints.empty();
  if (arguments.force && !deletes_by_rule)
    throw UsageError("--force requires --delete, --prune or --checkpoints");
  // Without `--force`, `--checkpoints` deletes nothing that a server lacks, and may take the store.
  if (arguments.keys.empty() && (arguments.deletes || arguments.prunes || arguments.force)) {
    throw UsageError(
        "name an experiment, by its name or its key, or give --where; see `waypost gc --help`");
  }
  const store::Store store = existing_store(store_path);
  const bool deletes = deletes_by_rule || arguments.frees_verified;
  const std::vector<std::string> keys =
      select_keys(store, deletes ? resolve_exactly(store, arguments.keys) : arguments.keys);
  Cleaner cleaner(store, arguments);
  const bool all_were_read =
      for_each_experiment(store, keys, [&](store::Experiment& one) { cleaner.clean(one); });
  if (arguments.keys.empty() && !deletes)
    cleaner.run("the store", store::plan_store_cleanup(store));
  if (all_were_read && cleaner.task_count() == 0) {
    print_error(arguments.frees_verified
                    ? "there is nothing to free; `waypost upload --verify` finds what a server has"
                    : "there is nothing to clean up");
  }
  return all_were_read && !cleaner.has_failed() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
