// Imports other trackers' logs. This is the entry point of store/imports, whose folders are, from
// the bottom layer up:
//
//   source/   `SourceLog`, which is a file as logging calls, and readers of lines, cells and times.
//   rows/     What the columns of a table mean, for all tabular formats and for `waypost log`.
//   formats/  One reader for each file format, and the list of them in format_detection.cpp.
//   (here)    Which experiment a log belongs in, and writing what that experiment lacks.
//
// `waypost import` (tools/cli/exchange/import.cpp) has `recognize` make a `SourceLog` of each file.
// The importer replays it into a digest (dedup.hpp), splits it into trainings (restarts.hpp), and
// looks for an earlier import of each (run_matcher.hpp). It then replays the missing rows into an
// attempt in a temporary folder, which the command merges into the store like a bundle.
//
// A new format needs no change here: see formats/format_detection.hpp.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/imports/run_matcher.hpp"
#include "store/index/store.hpp"

namespace waypost::store::imports {

/// The name, project and tags of a new experiment. An existing experiment keeps its own.
struct Labels {
  std::string name{};
  std::string project{};
  std::vector<std::string> tags{};
};

/// What the store lacks of one training.
struct ConvertedRun {
  std::string key{};
  /// A temporary experiment folder to merge into the store, or empty if the store lacks nothing.
  Path folder{};
  /// How many points, and of how many metrics, the folder holds.
  std::uint64_t points = 0;
  std::size_t metrics = 0;
};

/// Serves one `import` command, on one thread. The event files of one folder become the launches of
/// one experiment, until one of them starts again from the first step.
class Importer {
 public:
  /// `logs` are all that `convert` will be given. They and the store must outlive the importer. It
  /// reads the store, which need not exist, and writes only to temporary folders.
  Importer(const Store& store, const std::vector<SourceLog>& logs)
      : store_(&store), matcher_(store, logs) {}

  /// Calls `merge` for each training in the log. `merge` must merge the folder into the store
  /// before it returns, since the folder is then deleted. Throws `invalid` and `io`. A log that
  /// cannot be read throws before the first call, so nothing of it is imported.
  Diagnostics convert(const SourceLog& log, const Labels& labels,
                      const std::function<void(const ConvertedRun&)>& merge);

 private:
  /// The latest training among the event files of one folder.
  struct FolderTraining {
    std::string key;
    StepsBySeries steps;
    std::int64_t start_ms = 0;
    /// How many trainings the folder has shown so far.
    std::size_t number = 0;
  };
  struct Plan;

  /// Splits the log into trainings. If format version 1 imported it, it is read as it was then.
  std::vector<LoggedRun> runs_in(const SourceLog& log, Diagnostics& diagnostics);
  /// Returns the keys of the experiments that began with any event file in the folder.
  const std::set<std::string>& keys_beside(const Path& folder);
  RunMatcher::Result find_stored(const LoggedRun& run);
  /// Chooses and claims the experiment for the log's training number `part`, counted from 0.
  Plan plan_for(const LoggedRun& run, std::size_t part, Diagnostics& diagnostics);
  /// Adjusts an event file's plan, so that it continues its folder's training or begins the next.
  void join_folder(const LoggedRun& run, Plan& plan, Diagnostics& diagnostics);
  /// Writes the run's missing rows as one attempt, in a folder under `temp`.
  [[nodiscard]] ConvertedRun record(const LoggedRun& run, const Plan& plan, const Labels& labels,
                                    const TempFolder& temp) const;

  const Store* store_;
  RunMatcher matcher_;
  /// Both maps are keyed by a folder of event files.
  std::map<Path, FolderTraining> trainings_;
  std::map<Path, std::set<std::string>> keys_beside_;
};

}  // namespace waypost::store::imports
