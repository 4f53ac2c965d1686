// An attempt is one process's part in an experiment, and a launch is the attempts that started
// together, such as the ranks of one job. `AttemptStart` is what an attempt records about itself in
// its first record. `Attempt` adds all that a reader derives, and store/read/history.hpp fills it
// in.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <waypost/types.hpp>

#include "store/base/json.hpp"
#include "store/base/process.hpp"
#include "store/base/range_set.hpp"

namespace waypost::store {

/// The values of `AttemptStart::source` for an attempt from a Comet archive, and from a pull.
inline constexpr const char* archive_source = "Comet archive";
inline constexpr const char* pulled_source = "Comet";
/// The source of an attempt that only holds an edit, or the record of what `gc` has freed.
inline constexpr const char* maintenance_source = "maintenance";

/// The body of a start event.
struct AttemptStart {
  /// The id that all attempts of one launch share.
  std::string launch{};
  /// A hash of the launcher's variables, by which ranks find each other. Empty for a lone process.
  std::string launch_identity{};
  /// The newest training launches that this attempt saw. These order launches without clocks.
  std::vector<std::string> after{};
  /// The attempt logs for another one, as a forked child does, and does not affect the experiment's
  /// state.
  bool logs_for_parent = false;
  /// The id of the `waypost run` that started this attempt, or that is this attempt if `is_wrapper`
  /// is set.
  std::string wrapper{};
  bool is_wrapper = false;
  std::string project{};
  std::string workspace{};
  std::string host{};
  ProcessIdentity process{};
  /// Names the job, under any scheduler, across its requeues. Empty without a scheduler.
  std::string slurm_job{};
  /// How often the job had been requeued.
  int slurm_restart = 0;
  /// What the attempt was converted from, if Waypost did not record it live.
  std::string source{};
};

/// Returns the JSON text of a start event's body.
std::string encode_start(const AttemptStart& start);
/// Throws `Json::exception` for a malformed body.
AttemptStart decode_start(const Json& json);

/// All that a reader knows of one attempt.
struct Attempt {
  [[nodiscard]] bool is_maintenance() const { return start.source == maintenance_source; }

  /// Whether the attempt failed, was preempted, is dead, or may have been cut short (`unknown`).
  [[nodiscard]] bool has_crashed() const {
    return state != State::running && state != State::finished;
  }

  /// Converts one of this attempt's times to the clock of the store's filesystem, which all hosts
  /// share.
  [[nodiscard]] std::int64_t on_store_clock(std::int64_t time_ms) const {
    return time_ms + clock_offset_ms;
  }

  /// Whether this attempt was still at work after `later` had ended. It must still be running, or
  /// have run on the same host. If `later` seems to have started first, the clock was set back, and
  /// the times prove nothing.
  [[nodiscard]] bool has_outlived(const Attempt& later) const {
    return (state == State::running || start.host == later.start.host) &&
           on_store_clock(start_ms) <= later.on_store_clock(later.start_ms) &&
           on_store_clock(last_seen_ms) > later.on_store_clock(later.last_seen_ms);
  }

  /// The gaps in the attempt's record numbers that no bundle explains. They mean damage, or an
  /// incomplete copy.
  [[nodiscard]] RangeSet missing_records() const {
    RangeSet gaps = records.gaps();
    gaps.remove(omitted);
    gaps.remove(withheld);
    return gaps;
  }

  /// Whether this copy has all of the attempt's records but for withheld events, as far as their
  /// numbers show.
  [[nodiscard]] bool is_whole() const { return omitted.empty() && missing_records().empty(); }

  /// The id spells out the number, the role and the rank. See `AttemptName`.
  std::string id;
  std::uint64_t number = 0;
  Role role = Role::training;
  int rank = 0;
  /// If the start event is lost, `has_start` is false, and the attempt is a launch of its own.
  AttemptStart start;
  bool has_start = false;
  /// The place of the attempt's launch among the experiment's launches, from 0.
  std::size_t launch_order = 0;

  std::int64_t start_ms = 0;
  std::int64_t last_seen_ms = 0;
  /// How far the host's clock was behind the filesystem's. It is 0 for ten seconds or less.
  std::int64_t clock_offset_ms = 0;
  /// The record that gave that offset. Earlier ones may have been stamped before the clock was set.
  std::uint64_t clock_record = 0;
  State state = State::running;
  /// What the end event said went wrong.
  std::string error;
  bool has_end = false;
  /// The end event said that the training had run to its end.
  bool is_complete = false;
  /// The attempt has ended or is proven dead, so it will write nothing more. Silence is no proof.
  bool is_terminated = false;

  /// The attempt's launch logged a metric other than `sys.*`, or saved a checkpoint.
  bool has_results = false;
  /// Another launch started over under the same key, and the default view shows that launch
  /// instead.
  bool is_superseded = false;
  /// The attempt's job was requeued, or a later launch resumed and finished the run. If its process
  /// wakes after that, what it records does not count.
  bool is_obsolete = false;
  /// The attempt's role is training, but its launch merely scored the model of earlier launches.
  bool only_scores = false;

  /// The numbers of the records that this copy has.
  RangeSet records;
  /// Records that a bundle left out because they had been delivered to a server.
  RangeSet omitted;
  /// Records that a bundle left out for the secrets or names in them.
  RangeSet withheld;
  /// Points that did not fit the writer's queue. They got no record numbers, and leave no gap.
  std::uint64_t dropped_points = 0;
};

}  // namespace waypost::store
