// Decides which experiment, if any, a log was imported into before. The log's points must agree
// with the stored ones as far as both go (dedup.hpp). Distinct runs can agree too, so the log must
// also be where the stored one was, or be what a move, a rename or a copy of it would give
// (source/location.hpp). In doubt the two are kept apart, because a wrong merge cannot be undone.
// docs/reference/import-formats.md gives users these rules under "Importing again".
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/imports/dedup.hpp"
#include "store/index/store.hpp"

namespace waypost::store::imports {

/// One training: a whole log, or a `part_of` one. Constructing it replays the log.
struct LoggedRun {
  explicit LoggedRun(SourceLog whole_or_part);

  SourceLog log;
  LogDigest digest;
  Location location;
};

/// The experiment that a run's rows belong in, and how its new attempt continues what is there.
struct ImportTarget {
  std::string key;
  /// The first row that the experiment lacks.
  std::uint64_t first_row = 0;
  /// The launch that the new attempt joins, or empty if it is a launch of its own.
  std::string launch{};
  /// The launch whose unterminated last row the new attempt replaces, if there is one.
  std::vector<std::string> after{};
  /// The experiment has every row already.
  bool is_up_to_date = false;
  /// Format version 1 made the first import, so further rows must be read as it read them.
  bool is_of_version_1 = false;
};

/// Serves one `import` command, and remembers which of its logs belongs to which experiment.
class RunMatcher {
 public:
  /// `logs` are all the logs of the command. They and the store must outlive the matcher.
  RunMatcher(const Store& store, const std::vector<SourceLog>& logs);

  struct Result {
    /// Empty if the run has not been imported before.
    std::optional<ImportTarget> target{};
    /// The key of an experiment that agrees with the run's points, but was judged to be another
    /// run.
    std::string lookalike{};
  };
  /// Searches the experiments that began with a log of the same prefix hash, and those in `keys`.
  Result find(const LoggedRun& run, std::set<std::string> keys = {});

  /// Records that the run goes into this experiment, so that no other log is matched to the same
  /// rows.
  void claim(const std::string& key, const LoggedRun& run);

  /// Returns an unused key. Its first half is from the prefix hash, so the experiment is found
  /// again without an index after the log has grown. Its second half is from the full hash.
  [[nodiscard]] std::string new_key(const LogDigest& digest) const;

  /// Returns the keys that `new_key` may have made for a log with this prefix hash.
  [[nodiscard]] std::set<std::string> keys_with_prefix(const std::string& prefix_hash) const;

  /// Returns false if the run is certainly not in an experiment that format version 1 imported: the
  /// store was empty, or a later version imported this very content from this very path. That saves
  /// reading the file a second time, in the old way.
  bool may_be_of_version_1(const LoggedRun& run);

 private:
  struct Candidate;

  /// Returns the experiment's ranges that have the run's prefix hash, from a cache.
  const std::vector<ImportedRange>& ranges_of(const std::string& key, const LoggedRun& run);
  /// Returns the experiments that could be the run's, the likeliest first. It compares no points.
  std::vector<Candidate> candidates(const LoggedRun& run, const std::set<std::string>& keys);
  /// Whether another log of this command has been matched to the candidate's rows.
  [[nodiscard]] bool is_taken(const LoggedRun& run, const Candidate& stored) const;
  /// Judges a candidate whose points agree with the run's. `has_all_rows` says that it lacks none.
  [[nodiscard]] bool is_same_run(const LoggedRun& run, const Candidate& stored,
                                 bool has_all_rows) const;
  /// Whether another log of this command agrees with the candidate, and is nearer to its location.
  [[nodiscard]] bool has_nearer_log(const LoggedRun& run, const Candidate& stored) const;

  const Store* store_;
  /// The store's keys, and those that this command has claimed.
  std::set<std::string> keys_;
  bool was_store_empty_;
  /// Each text log, under its `Location::path_hash` and under each of its `folder_hashes`.
  std::multimap<std::string, const SourceLog*> logs_at_;
  /// The path hash of the log that owns some stored rows, by key and then by their full hash.
  std::map<std::string, std::map<std::string, std::string>> claims_;
  /// The cache of `ranges_of`, by key and then by prefix hash.
  std::map<std::string, std::map<std::string, std::vector<ImportedRange>>> ranges_;
};

}  // namespace waypost::store::imports
