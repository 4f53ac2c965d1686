#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/imports/run_matcher.hpp"
#include "store/read/store.hpp"

namespace waypost::store::imports {

/// What a new experiment is called. An experiment that the store has keeps what it has.
struct Labels {
  std::string name{};
  std::string project{};
  std::vector<std::string> tags{};
};

struct Converted {
  std::string key{};
  /// An experiment's folder, to be merged into the store. Empty if the store has it all.
  Path folder{};
  /// Those that the folder has.
  std::uint64_t points = 0;
  std::size_t metrics = 0;
};

/// Makes an attempt of what the store lacks of each training that a log holds. The event files of
/// one folder are the launches of one experiment, until one of them starts again from the first
/// step.
class Importer {
 public:
  /// `logs` are all that it will be given, and must outlive it. It reads the store, which need not
  /// exist, and writes only to scratch folders.
  Importer(const Store& store, const std::vector<SourceLog>& logs)
      : store_(&store), matcher_(store, logs) {}

  /// Calls `merge` for each training, which must merge it into the store. Returns what it found in
  /// the log. Throws `invalid` and `io`, and for a log that cannot be read, before the first call.
  Diagnostics convert(const SourceLog& log, const Labels& labels,
                      const std::function<void(const Converted&)>& merge);

 private:
  /// The last training among the event files of a folder.
  struct FolderTraining {
    std::string key;
    StepsBySeries steps;
    std::int64_t start_ms = 0;
    /// How many trainings the folder has shown so far.
    std::size_t number = 0;
  };
  struct Plan;

  std::vector<LoggedRun> runs_in(const SourceLog& log, Diagnostics& diagnostics);
  /// Of the experiments that began with any event file in the folder.
  const std::vector<std::string>& keys_beside(const Path& folder);
  Plan plan_for(const LoggedRun& run, std::size_t part, Diagnostics& diagnostics);
  void join_folder(const LoggedRun& run, Plan& plan, Diagnostics& diagnostics);
  [[nodiscard]] Converted record(const LoggedRun& run, const Plan& plan, const Labels& labels,
                                 const TempFolder& scratch) const;

  const Store* store_;
  RunMatcher matcher_;
  /// These two are by folder of event files.
  std::map<Path, FolderTraining> trainings_;
  std::map<Path, std::vector<std::string>> keys_beside_;
};

}  // namespace waypost::store::imports
