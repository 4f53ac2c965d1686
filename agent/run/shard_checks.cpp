#include "agent/run/shard_checks.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

/// A smaller shard is read in less time than a file server takes over the notes.
constexpr std::uint64_t shared_shard_bytes_min = 16 * store::mebibyte;

std::string checkpoint_note_of(const store::StoredCheckpoint::Shard& shard) {
  return store::content_hash(concat(shard.attempt->start.launch, " ", shard.record.step));
}

}  // namespace

void ShardChecks::verify(const store::StoredCheckpoint::Shard& shard) const {
  if (shard.record.bytes < shared_shard_bytes_min) {
    store::verify_shard(shard);
    return;
  }
  const Path note = folder_ / checkpoint_note_of(shard) /
                    store::content_hash(shard.record.folder + shard.record.manifest_hash);
  std::error_code without_notes;
  if (exists(note, without_notes)) return;
  create_directories(note.parent_path(), without_notes);
  store::verify_shard(shard);
  create_directory(note, without_notes);
}

void ShardChecks::help(const store::Experiment& experiment, int rank) try {
  if (!untried_) {
    untried_.emplace();
    for (const store::StoredCheckpoint& one : store::list_checkpoints(experiment)) {
      std::ranges::copy_if(one.shards, std::back_inserter(*untried_), [&](const auto& shard) {
        return shard.attempt->rank == rank && shard.record.bytes >= shared_shard_bytes_min;
      });
    }
  }
  if (untried_->empty()) return;
  for (const std::string& checked : store::list_folder(folder_)) {
    const auto own = std::ranges::find(*untried_, checked, checkpoint_note_of);
    if (own == untried_->end()) continue;
    const store::StoredCheckpoint::Shard shard = std::move(*own);
    untried_->erase(own);
    verify(shard);
  }
} catch (const Error&) {
  return;
}

}  // namespace waypost::agent
