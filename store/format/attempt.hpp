#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <waypost/types.hpp>

#include "store/base/json.hpp"
#include "store/base/process.hpp"
#include "store/base/range_set.hpp"

namespace waypost::store {

/// The values of `AttemptStart::source`.
inline constexpr const char* archive_source = "Comet archive";
inline constexpr const char* pulled_source = "Comet";

/// The body of a start event.
struct AttemptStart {
  std::string launch{};
  /// What the launcher's variables said, hashed. Empty for a process on its own.
  std::string launch_identity{};
  /// The newest training launches that this attempt saw.
  std::vector<std::string> after{};
  /// It logs for another attempt, as a forked child does, and has no say in the experiment's state.
  bool logs_for_parent = false;
  /// The id of the `waypost run` that it is, or that it was started by.
  std::string wrapper{};
  bool is_wrapper = false;
  std::string project{};
  std::string workspace{};
  std::string host{};
  ProcessIdentity process{};
  /// Names a Slurm job across its requeues. Empty outside Slurm.
  std::string slurm_job{};
  int slurm_restart = 0;
  /// What an attempt that Waypost did not record was made from.
  std::string source{};
};

std::string encode_start(const AttemptStart& start);
AttemptStart decode_start(const Json& json);

/// One process's time with an experiment.
struct Attempt {
  [[nodiscard]] bool has_crashed() const {
    return state != State::running && state != State::finished;
  }

  /// One of its times, as the clock of the store's filesystem had it. All hosts share that clock.
  [[nodiscard]] std::int64_t on_store_clock(std::int64_t time_ms) const {
    return time_ms + clock_offset_ms;
  }

  /// Whether it was still at work after a later launch on the same host had ended. If that one
  /// seems to have started first, the clock was set back, and the times prove nothing.
  [[nodiscard]] bool has_outlived(const Attempt& later) const {
    return (state == State::running || start.host == later.start.host) &&
           on_store_clock(start_ms) <= later.on_store_clock(later.start_ms) &&
           on_store_clock(last_seen_ms) > later.on_store_clock(later.last_seen_ms);
  }

  /// Whether this copy has all of its records, as far as their numbers show.
  [[nodiscard]] bool is_whole() const {
    RangeSet gaps = records.gaps();
    gaps.remove(withheld);
    return omitted.empty() && gaps.empty();
  }

  std::string id;
  std::uint64_t number = 0;
  Role role = Role::training;
  int rank = 0;
  /// Without a start event, the attempt is a launch of its own.
  AttemptStart start;
  bool has_start = false;
  /// A launch with a higher one came later.
  std::size_t launch_order = 0;

  std::int64_t start_ms = 0;
  std::int64_t last_seen_ms = 0;
  /// How far its host's clock was behind the filesystem's. It is 0 for less than a minute.
  std::int64_t clock_offset_ms = 0;
  State state = State::running;
  /// What the end event said went wrong.
  std::string error;
  bool has_end = false;
  /// It has ended or is proven dead, so it will write nothing more. Silence is no proof.
  bool is_terminated = false;

  /// Its launch logged a metric other than `sys.*`, or saved a checkpoint.
  bool has_results = false;
  /// Another launch started over under the same key, and the default view is that one's.
  bool is_superseded = false;
  /// Its job was requeued, or a later launch resumed and finished the run. If its process wakes
  /// after that, what it says counts for nothing.
  bool is_obsolete = false;
  /// Its role is training, but its launch merely scored the model of earlier ones.
  bool only_scores = false;

  RangeSet records;
  /// Absent on purpose: a bundle left them out because they had been delivered.
  RangeSet omitted;
  /// Absent on purpose too: a bundle left them out for the secrets or names in them.
  RangeSet withheld;
  std::uint64_t dropped_points = 0;
};

}  // namespace waypost::store
