// The file `bundle.HASH.json`, which travels with an experiment in a bundle. It holds what the
// bundle's maker knew and the records cannot show, such as which gaps are intended.
// store/bundle/snapshot.cpp writes it, and readers add up all sidecars in an experiment's folder.
#pragma once

#include <map>
#include <set>
#include <string>

#include "store/base/files.hpp"
#include "store/base/range_set.hpp"

namespace waypost::store {

struct BundleSidecar {
  struct OfAttempt {
    std::int64_t last_seen_ms = 0;
    /// The attempt will write nothing more. Death can be proven only on the host where it ran.
    bool is_terminated = false;
    /// Records that were left out on purpose, because they had been delivered.
    RangeSet omitted;
    /// The attempt's rewinds that had taken effect, perhaps through points that are left out.
    std::set<std::uint64_t> rewinds;
    /// Records that were left out for the secrets or names in them.
    RangeSet withheld;
    /// `Attempt::has_results`, which the omitted points may have shown.
    bool has_results = false;
    /// The attempt's entry in `History::restarts`, or empty.
    std::string restarts;
  };

  /// Adds what `other` says. Every fact in a sidecar stays true, so the order does not matter.
  void add(const BundleSidecar& other);

  /// By the attempt's id.
  std::map<std::string, OfAttempt, std::less<>> attempts;
  /// The ids of the servers to which the omitted records had been delivered.
  std::set<std::string> delivered_to;
  /// The folders in `checkpoints/` that the bundle does not carry.
  std::set<std::string> checkpoints_left_out;
  bool is_anonymized = false;
  /// Files of checkpoints that were left out for the secrets or names in them, as paths in the
  /// experiment's folder.
  std::set<std::string> files_left_out{};
  /// Used only in the store that a bundle was made from: the paths of the files that `waypost
  /// bundle` has already reported as holding a secret.
  std::set<std::string> secrets_reported{};
};

bool is_bundle_sidecar(std::string_view file_name);
/// Throws `damaged` or `newer_format`.
BundleSidecar read_bundle_sidecar(const Path& file);
/// Adds a sidecar to `folder`, atomically. Its name is a hash of its content, so it never replaces
/// a different one.
void write_bundle_sidecar(const Path& folder, const BundleSidecar& sidecar);

}  // namespace waypost::store
