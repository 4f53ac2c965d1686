#pragma once

#include <span>
#include <string_view>

namespace waypost::agent {

/// What one launcher or scheduler tells its processes. To support another, add a row to the table.
///
/// Each text is a list of alternatives, divided by `|`. The first one whose `{VARIABLES}` are all
/// set gives the value. `{NAME%}` is the variable without its last `-` and what follows that.
/// `{NAME+}` counts as unset if it is 0.
struct Launcher {
  /// A variable that must be set for the row to count, where the others do not prove the launcher.
  std::string_view marker{};

  /// The job's id as the scheduler's own commands show it.
  std::string_view job{};
  std::string_view cluster{};
  /// What a requeued job finds its earlier runs by. Stores hold hashes of it, so it never changes.
  std::string_view job_id{};
  /// How often the job has been requeued. A word such as `Y` counts as once.
  std::string_view restart{};
  /// For a scheduler that does not count: a value that is new each time the job starts.
  std::string_view job_start_id{};

  std::string_view rank{};
  std::string_view local_rank{};
  std::string_view size{};
  /// A value that all tasks of one launch have, and no other launch has.
  std::string_view launch_id{};
  /// Whether it starts several processes only to train one model, and never for a sweep.
  bool is_distributed = false;
};

/// The first row that gives a rank decides the rank, and the first that gives a job the job.
std::span<const Launcher> launchers();

}  // namespace waypost::agent
