// `waypost checkpoint --merge`: folds a LoRA adapter into the weights of its base model. It works
// from the tensors' names, so it needs no change for a new family of models.
#pragma once

#include <string>

#include "store/base/files.hpp"

namespace waypost::trainer {

struct Merging {
  Path adapter;
  /// The base model's folder. If this is empty, it is the one that the adapter names.
  Path base;
  /// The hash that the base must have, as `Pretrained` gives it. If this is empty, any will do.
  std::string base_hash;
  /// An absolute path, at which there is nothing or an empty folder.
  Path output;
};

/// Writes a model with the base's shards, names and types, and holds one tensor of it at a time.
/// The folder appears whole or not at all. Returns its size in bytes. Throws `invalid` if the
/// adapter does not fit the base, or if a stop signal comes.
std::uint64_t merge_adapter(const Merging& merging);

}  // namespace waypost::trainer
