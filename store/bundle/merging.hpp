#pragma once

#include "store/bundle/experiment_package.hpp"

namespace waypost::store {

struct MergeResult {
  bool is_new = false;
  /// What the store lacked, or had only damaged.
  std::uint64_t records = 0;
  std::uint64_t files = 0;
};

enum class PayloadMode : std::uint8_t { copied, left_behind };

/// Makes the store's experiment the union of itself and the parcel, in any order and any number
/// of times. It is safe beside writers and readers. The parcel is unpacked and checked out of
/// sight first: one that is malformed throws `damaged` or `newer_format`, and changes nothing.
MergeResult merge_package(const ExperimentPackage& package, const Path& store, PayloadMode bulk);

}  // namespace waypost::store
