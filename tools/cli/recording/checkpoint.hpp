// Chooses the checkpoint that a user means, for `waypost checkpoint` and `waypost generate`.
// checkpoint.cpp also holds the first of those commands.
#pragma once

#include "store/read/checkpoints.hpp"
#include "tools/cli/commands.hpp"

namespace waypost::cli {

/// Returns the checkpoint that the arguments name, after verifying its files. By default that is
/// the newest intact one, and a warning names each damaged one that was skipped. Throws
/// `not_found`, naming the steps that exist, `invalid` if the best is ambiguous, and `damaged` if
/// none is intact.
store::StoredCheckpoint choose_checkpoint(const store::Experiment& experiment,
                                          const CheckpointArguments& arguments);

struct CopyOptions {
  /// Whether to take the trainer's files that serve only a resume.
  bool with_optimizer = false;
  /// Whether hard links will do, as they will inside the store.
  bool may_link = false;
};

/// Copies the checkpoint into an existing folder, and returns the number of its bytes. Several
/// shards each get a folder `rankN`.
std::uint64_t copy_checkpoint(const store::StoredCheckpoint& checkpoint, const Path& folder,
                              CopyOptions options);

/// Returns the absolute path of a folder to write. Throws `exists` unless it is new or empty.
Path output_folder(const std::string& output);

}  // namespace waypost::cli
