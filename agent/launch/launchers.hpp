// The table of launchers and schedulers, such as torchrun, MPI and Slurm, with the variables that
// each of them sets. launch.hpp applies the table to a process.
//
// To support another launcher, add a row in launchers.cpp and a case in
// tests/agent/launch_test.cpp. Put the row before those of the launchers that it may run inside,
// whose variables it inherits.
#pragma once

#include <span>
#include <string_view>

namespace waypost::agent {

/// Says where one launcher or scheduler puts each fact. A field that it lacks stays empty.
///
/// Each text is a pattern: a list of alternatives, divided by `|`. The first alternative whose
/// `{VARIABLES}` are all set gives the value. `{NAME%}` is the variable without its last `-` and
/// what follows that. `{NAME+}` counts as unset if it is 0.
struct Launcher {
  /// If this is given, the row applies only when it has a value. It is for a launcher that the
  /// other variables do not identify.
  std::string_view marker{};

  /// The job's id as the scheduler's own commands show it.
  std::string_view job{};
  std::string_view cluster{};
  /// The id by which a requeued job finds its earlier runs. Stores hold hashes of its value, so an
  /// existing pattern must never change.
  std::string_view job_id{};
  /// How often the job has been requeued. A word such as `Y` counts as once.
  std::string_view restart{};
  /// For a scheduler that does not count requeues: a value that is new each time the job starts.
  std::string_view job_start_id{};

  std::string_view rank{};
  std::string_view local_rank{};
  std::string_view size{};
  /// A value that all tasks of one launch have, and no other launch has.
  std::string_view launch_id{};
  /// Whether the launcher starts several processes only to train one model, and never for a sweep.
  bool is_distributed = false;
};

/// Returns the table. The first row that gives a rank decides the rank, and the first row that
/// gives a job decides the job.
std::span<const Launcher> launchers();

}  // namespace waypost::agent
