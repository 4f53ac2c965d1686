#include "store/imports/run_matcher.hpp"

#include <algorithm>
#include <tuple>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::size_t half_key = 16;

Home home_in(const Experiment& experiment, const std::vector<ImportedRange>& shares,
             std::uint64_t held, const LogDigest& digest) {
  Home home{.key = experiment.key(),
            .first_row = held,
            .has_it_all = held == digest.rows,
            .is_of_version_1 = shares.front().location.path.empty()};
  const std::string& launch = experiment.attempts()[shares.back().attempt].start.launch;
  if (held < shares.back().end_row) {
    home.after = {launch};
  } else {
    home.launch = launch;
  }
  return home;
}

}  // namespace

LoggedRun::LoggedRun(SourceLog whole_or_part)
    : log(std::move(whole_or_part)), digest(log), location(Location::of(log.file)) {}

struct RunMatcher::Candidate {
  std::string key;
  /// The one with the run's whole content, or else the last.
  ImportedRange share;
  bool has_same_content = false;
  bool has_same_path = false;
  std::size_t shared_folders = 0;
};

RunMatcher::RunMatcher(const Store& store, const std::vector<SourceLog>& logs) : store_(&store) {
  for (std::string& key : store.keys()) keys_.insert(std::move(key));
  was_store_empty_ = keys_.empty();
  for (const SourceLog& log : logs) {
    if (log.format == Format::event_file) continue;
    const Location location = Location::of(log.file);
    logs_at_.emplace(location.path, &log);
    for (const std::string& folders : location.folders) logs_at_.emplace(folders, &log);
  }
}

std::vector<std::string> RunMatcher::keys_opening_with(const std::string& opening) const {
  const std::string start = opening.substr(0, half_key);
  std::vector<std::string> keys;
  for (auto key = keys_.lower_bound(start); key != keys_.end() && key->starts_with(start); ++key)
    keys.push_back(*key);
  return keys;
}

std::string RunMatcher::new_key(const LogDigest& digest) const {
  for (std::string content = digest.whole;; content = content_hash(content)) {
    std::string key = digest.opening.substr(0, half_key) + content.substr(0, half_key);
    if (!keys_.contains(key)) return key;
  }
}

void RunMatcher::claim(const std::string& key, const LoggedRun& run) {
  keys_.insert(key);
  claims_[key].try_emplace(run.digest.whole, run.location.path);
  shares_.erase(key);
}

const std::vector<ImportedRange>& RunMatcher::shares_of(const std::string& key,
                                                        const LoggedRun& run) {
  const auto [shares, is_new] = shares_[key].try_emplace(run.digest.opening);
  if (!is_new || !store_->has(key)) return shares->second;
  const Experiment experiment(store_->folder_of(key));
  shares->second = shares_in(experiment, run.digest.opening);
  for (ImportedRange& share : shares->second) {
    if (share.location.path.empty())
      share.location.recover_folders(Metadata(experiment.history()).name, run.log.file);
  }
  return shares->second;
}

std::vector<RunMatcher::Candidate> RunMatcher::candidates(const LoggedRun& run,
                                                          std::vector<std::string> keys) {
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  std::vector<Candidate> found;
  for (const std::string& key : keys) {
    const std::vector<ImportedRange>& shares = shares_of(key, run);
    if (shares.empty()) continue;
    const auto same = std::ranges::find(shares, run.digest.whole, &ImportedRange::whole);
    Candidate one{key, same == shares.end() ? shares.back() : *same, same != shares.end()};
    Location& location = one.share.location;
    // The opening of an event file tells its run from every other, wherever it is.
    one.has_same_path = run.log.format == Format::event_file ||
                        std::ranges::any_of(shares, [&](const ImportedRange& share) {
                          return share.location.path == run.location.path;
                        });
    // Format version 1 may have added these very rows to an experiment that another log named.
    if (location.path.empty() && one.has_same_content && one.share.first_row > 0)
      location.folders.clear();
    one.shared_folders = run.location.folders_shared_with(location);
    if (one.has_same_content || one.has_same_path || location.place == run.location.place)
      found.push_back(std::move(one));
  }
  std::ranges::stable_sort(found, std::greater(), [](const Candidate& one) {
    return std::tuple(one.has_same_path, one.shared_folders, one.has_same_content);
  });
  return found;
}

bool RunMatcher::has_nearer_log(const LoggedRun& run, const Candidate& stored) const {
  const Location& theirs = stored.share.location;
  const bool may_share_more = stored.shared_folders < theirs.folders.size();
  const auto [first, end] =
      logs_at_.equal_range(may_share_more ? theirs.folders[stored.shared_folders] : theirs.path);
  return std::any_of(first, end, [&](const auto& entry) {
    try {
      const SourceLog& log = *entry.second;
      const Location location = Location::of(log.file);
      if (location.path == run.location.path) return false;
      const bool is_old = theirs.path.empty();
      const std::optional<SourceLog> read = is_old ? log.in_version_1() : log;
      if (!read) return false;
      Experiment experiment(store_->folder_of(stored.key));
      const LogDigest digest(*read);
      return digest.opening.starts_with(run.digest.opening.substr(0, half_key)) &&
             rows_held(*read, digest, experiment, shares_in(experiment, run.digest.opening));
    } catch (const Error&) {
      return false;  // It is refused in its turn.
    }
  });
}

bool RunMatcher::is_taken(const LoggedRun& run, const Candidate& stored) const {
  const auto claims = claims_.find(stored.key);
  if (stored.has_same_path || claims == claims_.end()) return false;
  const auto claim = claims->second.find(stored.share.whole);
  return claim != claims->second.end() && claim->second != run.location.path;
}

bool RunMatcher::is_same_run(const LoggedRun& run, const Candidate& stored, bool is_held) const {
  if (stored.has_same_path) return true;
  const Location& ours = run.location;
  const Location& theirs = stored.share.location;
  // It is the copy in an earlier checkpoint of a log that has been recognised.
  if (is_held && claims_.contains(stored.key) &&
      std::ranges::any_of(claims_.at(stored.key),
                          [&](const auto& claim) { return claim.second == ours.path; }))
    return true;
  if (is_taken(run, stored)) return false;
  if (!ours.config.empty() && !theirs.config.empty() && ours.config != theirs.config) return false;
  // While the other log is still there, this one is no move of it, and a copy has not changed.
  const std::optional<Neighbor> neighbor = find_beside(run.log.file, theirs);
  if (neighbor && (neighbor->is_numbered_alike || !stored.has_same_content)) return false;
  return !has_nearer_log(run, stored);
}

RunMatcher::Result RunMatcher::find(const LoggedRun& run,
                                    const std::vector<std::string>& more_keys) {
  std::vector<std::string> keys = keys_opening_with(run.digest.opening);
  keys.insert(keys.end(), more_keys.begin(), more_keys.end());
  Result result;
  const std::vector<Candidate> all = candidates(run, std::move(keys));
  for (const Candidate& stored : all) {
    // The runs of a sweep may all open alike, and are not each compared with all the others.
    if (is_taken(run, stored) && &stored != &all.front()) continue;
    Experiment experiment(store_->folder_of(stored.key));
    const std::vector<ImportedRange> shares = shares_in(experiment, run.digest.opening);
    const std::optional<std::uint64_t> held = rows_held(run.log, run.digest, experiment, shares);
    if (!held) continue;
    if (is_same_run(run, stored, *held == run.digest.rows)) {
      claims_[stored.key].try_emplace(stored.share.whole, run.location.path);
      return {.home = home_in(experiment, shares, *held, run.digest)};
    }
    if (result.lookalike.empty()) result.lookalike = stored.key;
  }
  return result;
}

}  // namespace waypost::store::imports
