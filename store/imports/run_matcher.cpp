#include "store/imports/run_matcher.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/read/metadata.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::size_t half_key = 16;

ImportTarget target_in(const Experiment& experiment, const std::vector<ImportedRange>& ranges,
                       std::uint64_t stored_rows, const LogDigest& digest) {
  ImportTarget target{.key = experiment.key(),
                      .first_row = stored_rows,
                      .is_up_to_date = stored_rows == digest.rows,
                      .is_of_version_1 = ranges.front().location.path_hash.empty()};
  const std::string& launch = experiment.attempts()[ranges.back().attempt].start.launch;
  if (stored_rows < ranges.back().end_row) {
    target.after = {launch};
  } else {
    target.launch = launch;
  }
  return target;
}

}  // namespace

LoggedRun::LoggedRun(SourceLog whole_or_part)
    : log(std::move(whole_or_part)), digest(log), location(Location::of(log.file)) {}

/// An experiment that holds rows of a log with the run's prefix hash.
struct RunMatcher::Candidate {
  std::string key;
  /// The range with the run's full hash, or else the last one.
  ImportedRange range;
  bool has_same_content = false;
  bool has_same_path = false;
  std::size_t shared_folders = 0;
};

RunMatcher::RunMatcher(const Store& store, const std::vector<SourceLog>& logs) : store_(&store) {
  for (std::string& key : store.keys()) keys_.insert(std::move(key));
  was_store_empty_ = keys_.empty();
  for (const SourceLog& log : logs) {
    if (is_event_file(log)) continue;
    const Location location = Location::of(log.file);
    logs_at_.emplace(location.path_hash, &log);
    for (const std::string& folders : location.folder_hashes) logs_at_.emplace(folders, &log);
  }
}

std::set<std::string> RunMatcher::keys_with_prefix(const std::string& prefix_hash) const {
  const std::string start = prefix_hash.substr(0, half_key);
  // Every character of a key sorts before the tilde.
  return {keys_.lower_bound(start), keys_.lower_bound(start + "~")};
}

std::string RunMatcher::new_key(const LogDigest& digest) const {
  for (std::string content = digest.full_hash;; content = content_hash(content)) {
    std::string key = digest.prefix_hash.substr(0, half_key) + content.substr(0, half_key);
    if (!keys_.contains(key)) return key;
  }
}

void RunMatcher::claim(const std::string& key, const LoggedRun& run) {
  keys_.insert(key);
  claims_[key].try_emplace(run.digest.full_hash, run.location.path_hash);
  ranges_.erase(key);
}

const std::vector<ImportedRange>& RunMatcher::ranges_of(const std::string& key,
                                                        const LoggedRun& run) {
  const auto [ranges, is_new] = ranges_[key].try_emplace(run.digest.prefix_hash);
  if (!is_new || !store_->has(key)) return ranges->second;
  const Experiment experiment(store_->folder_of(key));
  ranges->second = imported_ranges(experiment, run.digest.prefix_hash);
  for (ImportedRange& range : ranges->second) {
    if (range.location.path_hash.empty())
      range.location.recover_folders(Metadata(experiment.history()).name, run.log.file);
  }
  return ranges->second;
}

bool RunMatcher::may_be_of_version_1(const LoggedRun& run) {
  if (was_store_empty_) return false;
  for (const std::string& key : keys_with_prefix(run.digest.prefix_hash)) {
    const std::vector<ImportedRange>& ranges = ranges_of(key, run);
    const auto same = std::ranges::find(ranges, run.digest.full_hash, &ImportedRange::full_hash);
    if (same != ranges.end() && same->location.path_hash == run.location.path_hash)
      return ranges.front().location.path_hash.empty();
  }
  return true;
}

std::vector<RunMatcher::Candidate> RunMatcher::candidates(const LoggedRun& run,
                                                          const std::set<std::string>& keys) {
  std::vector<Candidate> found;
  for (const std::string& key : keys) {
    const std::vector<ImportedRange>& ranges = ranges_of(key, run);
    if (ranges.empty()) continue;
    const auto same = std::ranges::find(ranges, run.digest.full_hash, &ImportedRange::full_hash);
    Candidate one{key, same == ranges.end() ? ranges.back() : *same, same != ranges.end()};
    Location& location = one.range.location;
    // An event file's prefix hash identifies its run, so its path does not matter.
    one.has_same_path =
        is_event_file(run.log) || std::ranges::any_of(ranges, [&](const ImportedRange& range) {
          return range.location.path_hash == run.location.path_hash;
        });
    // Format version 1 may have added these very rows to an experiment that another log named.
    if (location.path_hash.empty() && one.has_same_content && one.range.first_row > 0)
      location.folder_hashes.clear();
    one.shared_folders = run.location.folders_shared_with(location);
    // A longer log under another name may be another run with the same seed, so it stays apart.
    if (one.has_same_content || one.has_same_path || location.name_hash == run.location.name_hash)
      found.push_back(std::move(one));
  }
  std::ranges::stable_sort(found, std::greater(), [](const Candidate& one) {
    return std::tuple(one.has_same_path, one.shared_folders, one.has_same_content);
  });
  return found;
}

bool RunMatcher::has_nearer_log(const LoggedRun& run, const Candidate& stored) const {
  const Location& theirs = stored.range.location;
  const bool may_share_more = stored.shared_folders < theirs.folder_hashes.size();
  const auto [first, end] = logs_at_.equal_range(
      may_share_more ? theirs.folder_hashes[stored.shared_folders] : theirs.path_hash);
  return std::any_of(first, end, [&](const auto& entry) {
    try {
      const SourceLog& log = *entry.second;
      const Location location = Location::of(log.file);
      if (location.path_hash == run.location.path_hash) return false;
      const bool is_old = theirs.path_hash.empty();
      const std::optional<SourceLog> read = is_old ? log.in_version_1() : log;
      if (!read) return false;
      Experiment experiment(store_->folder_of(stored.key));
      const LogDigest digest(*read);
      return digest.prefix_hash.starts_with(run.digest.prefix_hash.substr(0, half_key)) &&
             stored_row_count(*read, digest, experiment,
                              imported_ranges(experiment, run.digest.prefix_hash));
    } catch (const Error&) {
      return false;  // The error is reported when that log is imported.
    }
  });
}

bool RunMatcher::is_taken(const LoggedRun& run, const Candidate& stored) const {
  const auto claims = claims_.find(stored.key);
  if (stored.has_same_path || claims == claims_.end()) return false;
  const auto claim = claims->second.find(stored.range.full_hash);
  return claim != claims->second.end() && claim->second != run.location.path_hash;
}

bool RunMatcher::is_same_run(const LoggedRun& run, const Candidate& stored,
                             bool has_all_rows) const {
  if (stored.has_same_path) return true;
  const Location& ours = run.location;
  const Location& theirs = stored.range.location;
  // The run is an earlier checkpoint's copy of a log that has already been matched.
  if (has_all_rows && claims_.contains(stored.key) &&
      std::ranges::any_of(claims_.at(stored.key),
                          [&](const auto& claim) { return claim.second == ours.path_hash; }))
    return true;
  if (is_taken(run, stored)) return false;
  if (!ours.config_hash.empty() && !theirs.config_hash.empty() &&
      ours.config_hash != theirs.config_hash)
    return false;
  // While the stored log's folder still exists, this log was not moved from it. It can only be a
  // copy, which has the same content and is not the next in a numbered series.
  const std::optional<Neighbor> neighbor = find_beside(run.log.file, theirs);
  if (neighbor && (neighbor->is_numbered_alike || !stored.has_same_content)) return false;
  return !has_nearer_log(run, stored);
}

RunMatcher::Result RunMatcher::find(const LoggedRun& run, std::set<std::string> keys) {
  keys.merge(keys_with_prefix(run.digest.prefix_hash));
  Result result;
  const std::vector<Candidate> all = candidates(run, keys);
  for (const Candidate& stored : all) {
    // The runs of a sweep may all begin alike, and comparing each with all others would be
    // quadratic. The first is still compared, so that the user hears of a lookalike.
    if (is_taken(run, stored) && &stored != &all.front()) continue;
    Experiment experiment(store_->folder_of(stored.key));
    const std::vector<ImportedRange> ranges = imported_ranges(experiment, run.digest.prefix_hash);
    const std::optional<std::uint64_t> stored_rows =
        stored_row_count(run.log, run.digest, experiment, ranges);
    if (!stored_rows) continue;
    if (is_same_run(run, stored, *stored_rows == run.digest.rows)) {
      claims_[stored.key].try_emplace(stored.range.full_hash, run.location.path_hash);
      return {.target = target_in(experiment, ranges, *stored_rows, run.digest)};
    }
    if (result.lookalike.empty()) result.lookalike = stored.key;
  }
  return result;
}

}  // namespace waypost::store::imports
