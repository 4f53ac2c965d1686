#include "agent/run/resuming.hpp"

#include <algorithm>
#include <limits>

#include "agent/run/shard_checks.hpp"
#include "agent/run/shared_answer.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"
#include "store/gc/pruning.hpp"
#include "store/read/checkpoints.hpp"

namespace waypost::agent {
namespace {

/// A rewind hides what it saw after its step, so it must not rest on a file that was unreadable.
void require_readable(const store::Experiment& experiment) {
  for (const store::SegmentSet::SegmentFile& source : experiment.segment_files()) {
    if (source.is_unreadable) throw Error(ErrorKind::io, source.segment.damage.front());
  }
}

/// Returns a rewind that covers the earlier training attempts as far as `seen` has them. It has no
/// step yet.
store::RewindEvent rewind_over(const ActiveRun& run, const store::Experiment& seen) {
  require_readable(seen);
  const store::Attempt* const self = seen.history().find_attempt(run.placement().attempt);
  store::RewindEvent rewind;
  for (const store::Attempt& attempt : seen.attempts()) {
    const bool is_earlier = attempt.start.launch != run.placement().start.launch &&
                            (self == nullptr || attempt.launch_order < self->launch_order);
    if (!is_earlier || attempt.role != Role::training) continue;
    if (seen.is_sample()) rewind.launches.insert(attempt.start.launch);
    // Beside its launch, an attempt is named only so that readers can tell if it went on.
    if (!seen.is_sample() || !attempt.is_terminated)
      rewind.saw[attempt.id] = attempt.records.last();
  }
  return rewind;
}

void record_rewind(ActiveRun& run, const store::RewindEvent& rewind) {
  if (run.config().role == Role::training && !(rewind.saw.empty() && rewind.launches.empty()))
    run.writer().add(rewind);
}

/// Describes a chosen checkpoint as JSON, the form in which ranks share it. Null means none.
Json to_choice(const std::optional<store::StoredCheckpoint>& checkpoint) {
  if (!checkpoint) return {};
  Json shards = Json::array();
  for (const store::StoredCheckpoint::Shard& shard : checkpoint->shards)
    shards.push_back({shard.attempt->rank, shard.record.folder, shard.record.manifest_hash});
  return {{"step", checkpoint->step}, {"shards", std::move(shards)}};
}

/// The parts of an entry of a choice's `shards`.
enum ShardPart : std::uint8_t { shard_rank, shard_folder, shard_manifest };

/// Converts to the public type, whose `path` is the folder that `rank` saved, or else the first.
std::optional<Checkpoint> for_rank(const Json& choice, const Path& experiment, int rank) {
  if (choice.is_null()) return std::nullopt;
  if (choice.contains("lost"))
    throw Error(ErrorKind::damaged, choice.at("lost").get<std::string>());
  const Path folder = experiment / store::checkpoints_folder;
  Checkpoint checkpoint{.step = choice.at("step"), .path = {}, .shards = {}};
  for (const Json& shard : choice.at("shards")) {
    checkpoint.shards.push_back(
        store::safe_join(folder, shard.at(shard_folder).get<std::string>()));
    if (checkpoint.path.empty() || shard.at(shard_rank) == rank)
      checkpoint.path = checkpoint.shards.back();
  }
  return checkpoint;
}

/// Whether a rewind in the sample would set aside a checkpoint that is here, but has not taken
/// effect. It may have done so through the points of a rank that the sample lacks.
bool has_undecided_rewind(const store::Experiment& sample,
                          const std::vector<store::StoredCheckpoint>& checkpoints) {
  return std::ranges::any_of(sample.history().events, [&](const store::HistoryEvent& event) {
    if (event.kind != store::EventKind::rewind) return false;
    const auto step = store::optional_field<std::int64_t>(event.body(), "step");
    return std::ranges::any_of(checkpoints, [&](const store::StoredCheckpoint& one) {
      return one.is_complete && !one.is_set_aside && one.step > step &&
             one.attempt().launch_order < sample.attempts()[event.attempt].launch_order;
    });
  });
}

/// Returns the order of the last earlier launch that called `resume`, or 0. That call has judged
/// all ranks of the launches before it.
std::size_t last_resumed_launch(const ActiveRun& run, const store::Experiment& sample) {
  std::size_t last = 0;
  for (const store::HistoryEvent& event : sample.history().events) {
    const store::Attempt& attempt = sample.attempts()[event.attempt];
    if (event.kind == store::EventKind::rewind &&
        attempt.start.launch != run.placement().start.launch &&
        (event.body().contains("from") || event.body().at("step").is_null())) {
      last = attempt.launch_order;
    }
  }
  return last;
}

/// Widens the sample until it gives the same checkpoint as all ranks' records would. Any one rank
/// may have saved, rewound or started over, so it takes in all of them since the last resume.
void widen_for_choice(const ActiveRun& run, store::Experiment& experiment) {
  if (!experiment.is_sample()) return;
  const store::RankSample with_savers{.rank = run.placement().rank, .has_all_savers = true};
  experiment.refresh(store::sample_from_launch(with_savers, experiment.attempts(),
                                               last_resumed_launch(run, experiment)));
  if (!experiment.is_sample()) return;
  const std::size_t resumed = last_resumed_launch(run, experiment);
  const std::vector<store::StoredCheckpoint> checkpoints = store::list_checkpoints(experiment);
  // Whether such a launch has started over depends on the first points of every earlier one.
  const bool has_saved_without_resume = std::ranges::any_of(checkpoints, [&](const auto& one) {
    return one.attempt().launch_order > resumed &&
           one.attempt().start.launch != run.placement().start.launch;
  });
  if (has_saved_without_resume || has_undecided_rewind(experiment, checkpoints))
    experiment.refresh();
}

/// Finds the newest intact checkpoint, reading every byte of it. If all are lost, the choice has
/// only the field `lost`, with the message.
Json choose_checkpoint(const ActiveRun& run, store::Experiment& experiment,
                       const store::ShardCheck& check) {
  const auto search = [&] {
    require_readable(experiment);
    const std::optional<store::StoredCheckpoint> found = store::intact_checkpoint_up_to(
        experiment, std::numeric_limits<std::int64_t>::max(),
        [&](std::string_view line) { run.notifier().warn_once("passed over", line); },
        run.config().role, check);
    return found ? to_choice(store::with_copies_of_other_ranks(*found, experiment, check)) : Json();
  };
  try {
    widen_for_choice(run, experiment);
    Json choice = search();
    if (!choice.is_null() || !experiment.is_sample() || store::list_checkpoints(experiment).empty())
      return choice;
    // Only all ranks' records show whether a checkpoint was lost, or was never completed.
    experiment.refresh();
    return search();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    return {{"lost", error.what()}};
  }
}

/// Returns what must be equal for two ranks' calls to have the same answer: the launch, which of
/// its calls this is, and the checkpoints that the launch has saved meanwhile.
Json question_of(ActiveRun& run, const store::Experiment& sample) {
  const int size = run.config().launch.size;
  std::set<std::int64_t> steps;
  for (const store::HistoryEvent& event : sample.history().events) {
    const store::Attempt& saver = sample.attempts()[event.attempt];
    if (event.kind != store::EventKind::checkpoint ||
        saver.start.launch != run.placement().start.launch)
      continue;
    const store::CheckpointEvent saved = store::CheckpointEvent::decode(event.body());
    // One that every rank saves cannot be complete before this rank has saved its part.
    const bool needs_this_rank = saved.shard_count > std::max(1, run.placement().rank) &&
                                 (size <= 0 || size == saved.shard_count);
    if (!needs_this_rank || saver.rank == run.placement().rank) steps.insert(saved.step);
  }
  // An experiment that was deleted and imported again may have launches of the same names.
  std::error_code unknown;
  const auto stored_at = last_write_time(run.folder() / store::experiment_document, unknown);
  return {"resume",
          sample.key(),
          stored_at.time_since_epoch().count(),
          run.placement().start.launch,
          run.count_resume(),
          steps};
}

/// Whether the folder that this rank is about to load has changed since another rank checked it.
bool has_changed(const ActiveRun& run, const Json& choice) {
  if (!choice.contains("shards")) return false;
  const Json& shards = choice.at("shards");
  const auto folder_of = [&](const Json& shard) {
    return store::safe_join(run.folder() / store::checkpoints_folder,
                            shard.at(shard_folder).get<std::string>());
  };
  for (const Json& shard : shards) {
    if (shards.size() > 1 && shard.at(shard_rank) == run.placement().rank)
      return !store::shard_looks_intact(folder_of(shard), shard.at(shard_manifest));
  }
  // A folder that all ranks load may have a file for each, and is not gone through by each.
  return !store::is_present(folder_of(shards.at(0)) / store::manifest_name);
}

/// The first rank to ask checks the checkpoint, and the others take its answer. The job thus reads
/// each byte once, and its ranks agree.
Json choose_with_other_ranks(ActiveRun& run, store::Experiment& sample) {
  const auto choose = [&] { return choose_checkpoint(run, sample, store::verify_shard); };
  const bool has_other_ranks = run.config().role == Role::training &&
                               !run.placement().start.launch_identity.empty() &&
                               run.config().launch.size != 1;
  if (!has_other_ranks) return choose();
  const Json question = question_of(run, sample);
  if (!sample.is_sample() && sample.segments().checkpoint_names().empty()) return choose();
  ShardChecks checks(run.config().store.root() / store::joins_folder /
                     store::content_hash(store::dump({"shards", question})));
  const auto choose_with_help = [&] {
    Json own = choose_checkpoint(run, sample, [&](const auto& shard) { checks.verify(shard); });
    checks.remove_notes();
    return own;
  };
  const Json choice = shared_answer(run.config().store, run.placement(), question, choose_with_help,
                                    [&] { checks.help(sample, run.placement().rank); });
  if (!has_changed(run, choice) || choose() == choice) return choice;
  throw Error(ErrorKind::damaged,
              concat("the other ranks resume from step ", choice.at("step").get<std::int64_t>(),
                     ", but this rank's part of that checkpoint has just been damaged or removed; "
                     "start the job again, and all ranks will take an earlier one"));
}

/// Returns the parent's checkpoint, if this run is a repetition that starts from one.
std::optional<Checkpoint> inherited_checkpoint(const ActiveRun& run) {
  const std::optional<ReproContext>& repro = run.config().repro;
  if (!repro || !repro->step) return std::nullopt;
  const store::Experiment parent(repro->parent_folder(run.config().store));
  const auto found = store::intact_checkpoint_up_to(
      parent, *repro->step, [&](std::string_view line) { run.notifier().warn(line); });
  if (found) return for_rank(to_choice(found), parent.folder(), run.placement().rank);
  throw Error(ErrorKind::not_found,
              concat("experiment ", repro->parent, " no longer has its checkpoint at step ",
                     *repro->step, "; ask `waypost repro` again"));
}

}  // namespace

std::optional<Checkpoint> resume(ActiveRun& run) {
  run.refuse_in_forked_child();
  run.writer().sync(run.config().disk_timeout);
  return run.view().with(run.placement().sample(), [&](store::Experiment& sample) {
    store::RewindEvent rewind = rewind_over(run, sample);
    const bool is_from_elsewhere =
        std::ranges::any_of(sample.attempts(), [](const store::Attempt& attempt) {
          return !attempt.start.source.empty() && !attempt.is_maintenance();
        });
    std::optional<Checkpoint> checkpoint =
        for_rank(choose_with_other_ranks(run, sample), run.folder(), run.placement().rank);
    if (!checkpoint && is_from_elsewhere) {
      run.notifier().warn(
          "it came without a checkpoint, so training starts over. The earlier points stay in "
          "`waypost export KEY --all`");
    }
    if (!checkpoint) checkpoint = inherited_checkpoint(run);
    if (checkpoint) {
      rewind.step = checkpoint->step;
      rewind.from = checkpoint->shards.front().filename();
    }
    record_rewind(run, rewind);
    return checkpoint;
  });
}

void rewind(ActiveRun& run, std::int64_t step) {
  run.refuse_in_forked_child();
  store::RewindEvent event =
      run.view().with(run.placement().sample(),
                      [&](const store::Experiment& sample) { return rewind_over(run, sample); });
  event.step = step;
  record_rewind(run, event);
}

}  // namespace waypost::agent
