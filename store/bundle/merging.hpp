// The one way by which an experiment from elsewhere enters a store. A record is known by its
// attempt and number, so merging is the union of files, and needs no knowledge of what the records
// mean.
#pragma once

#include "store/bundle/experiment_package.hpp"

namespace waypost::store {

struct MergeResult {
  bool is_new = false;
  /// How many records and files the store lacked, or had only in a damaged form.
  std::uint64_t records = 0;
  std::uint64_t files = 0;
};

/// Whether logged files and the files of checkpoints are copied into the store. A caller that
/// uploads them straight from a bundle leaves them behind.
enum class PayloadMode : std::uint8_t { copied, left_behind };

/// Makes the store's experiment the union of itself and the package. Merges may be repeated, come
/// in any order, and run beside writers and readers. The package is first unpacked and checked in a
/// private folder, so a malformed one throws `damaged` or `newer_format` and changes nothing.
/// Throws `invalid` if only one of the two copies is anonymized.
MergeResult merge_package(const ExperimentPackage& package, const Path& store, PayloadMode payload);

}  // namespace waypost::store
