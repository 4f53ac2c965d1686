#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/imports/dedup.hpp"
#include "store/read/store.hpp"

namespace waypost::store::imports {

/// One training that a log holds.
struct LoggedRun {
  explicit LoggedRun(SourceLog whole_or_part);

  SourceLog log;
  LogDigest digest;
  Location location;
};

/// Where a run's rows belong.
struct Home {
  std::string key;
  std::uint64_t first_row = 0;
  /// Empty for a launch of its own.
  std::string launch{};
  /// The launch whose unfinished last row it replaces.
  std::vector<std::string> after{};
  bool has_it_all = false;
  bool is_of_version_1 = false;
};

/// Finds the experiment that a run was imported into before. Its points must agree with the stored
/// ones as far as both go. Distinct runs may agree too, so it must also be where that log was, or
/// be what a move or a copy of that log would give.
class RunMatcher {
 public:
  /// `logs` are all that this import will ask about.
  RunMatcher(const Store& store, const std::vector<SourceLog>& logs);

  struct Result {
    std::optional<Home> home{};
    /// An experiment that agrees with the run's points, but is of another run.
    std::string lookalike{};
  };
  /// It looks among the experiments that began with such a log, and in `more_keys`.
  Result find(const LoggedRun& run, const std::vector<std::string>& more_keys = {});

  /// Notes that the experiment is this run's, so that no other log of this import is taken for it.
  void claim(const std::string& key, const LoggedRun& run);

  /// Half of a key is the log's opening, by which it is found again when it has grown. The other
  /// half is its whole content, mixed with a count if a run with the same content has the key.
  [[nodiscard]] std::string new_key(const LogDigest& digest) const;

  /// Of the experiments that began with such a log.
  [[nodiscard]] std::vector<std::string> keys_opening_with(const std::string& opening) const;

  [[nodiscard]] bool was_store_empty() const { return was_store_empty_; }

 private:
  struct Candidate;

  const std::vector<ImportedRange>& shares_of(const std::string& key, const LoggedRun& run);
  /// From the nearest on.
  std::vector<Candidate> candidates(const LoggedRun& run, std::vector<std::string> keys);
  /// Whether another log of this import has been found to be that run.
  [[nodiscard]] bool is_taken(const LoggedRun& run, const Candidate& stored) const;
  /// For a candidate whose points agree with the run's. `is_held` says that it has them all.
  [[nodiscard]] bool is_same_run(const LoggedRun& run, const Candidate& stored, bool is_held) const;
  /// Whether another log of this import agrees with it, and is nearer to where its log was.
  [[nodiscard]] bool has_nearer_log(const LoggedRun& run, const Candidate& stored) const;

  const Store* store_;
  std::set<std::string> keys_;
  bool was_store_empty_;
  /// Each log is here under its `Location::path`, and under each of its `Location::folders`.
  std::multimap<std::string, const SourceLog*> logs_at_;
  /// By key and then by content: the `Location::path` of the log that it belongs to.
  std::map<std::string, std::map<std::string, std::string>> claims_;
  /// A cache, by key and then by opening.
  std::map<std::string, std::map<std::string, std::vector<ImportedRange>>> shares_;
};

}  // namespace waypost::store::imports
