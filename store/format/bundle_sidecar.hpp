#pragma once

#include <map>
#include <set>
#include <string>

#include "store/base/files.hpp"
#include "store/base/range_set.hpp"

namespace waypost::store {

/// What the maker of a bundle knew of an experiment, and the records in the bundle cannot show.
struct BundleSidecar {
  struct OfAttempt {
    std::int64_t last_seen_ms = 0;
    /// Death can be proven only where the process ran.
    bool is_terminated = false;
    /// Records that were left out on purpose, because they had been delivered.
    RangeSet omitted;
    /// Its rewinds that had taken effect, perhaps through points that are left out.
    std::set<std::uint64_t> rewinds;
    /// Records that were left out for the secrets or names in them.
    RangeSet withheld;
    /// These two say what the omitted points had shown: see `Attempt` and `History::restarts`.
    bool has_results = false;
    std::string restarts;
  };

  /// What any note says stays true, so notes add up.
  void add(const BundleSidecar& other);

  std::map<std::string, OfAttempt, std::less<>> attempts;
  /// The ids of the servers to which the omitted records had been delivered.
  std::set<std::string> delivered_to;
  /// Names in `checkpoints/`.
  std::set<std::string> checkpoints_left_out;
  bool is_anonymized = false;
  /// Files of checkpoints that were left out for the secrets or names in them. These and the next
  /// are paths in the experiment's folder.
  std::set<std::string> files_left_out{};
  /// In the store that a bundle was made from: the files that it has reported as holding a secret.
  std::set<std::string> secrets_reported{};
};

bool is_bundle_sidecar(std::string_view file_name);
/// Throws `damaged` or `newer_format`.
BundleSidecar read_bundle_sidecar(const Path& file);
void write_bundle_sidecar(const Path& folder, const BundleSidecar& note);

}  // namespace waypost::store
