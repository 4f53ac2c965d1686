// The content of `experiment.json`, which says who created an experiment and how. It is written by
// the process that claims the key, and is the only file that an experiment must have.
#pragma once

#include "store/base/files.hpp"
#include "store/format/attempt.hpp"

namespace waypost::store {

struct CreationRecord {
  /// Random and unique to this creation, so it tells this experiment from another with the same
  /// key.
  std::string token{};
  std::int64_t created_ms = 0;
  /// The start mode, which the upload enforces. `get` means that the key must already be on the
  /// server.
  Mode mode = Mode::get_or_create;
  /// The creator's start event, without `launch` and `after`.
  AttemptStart creator{};
  int creator_rank = 0;
};

/// Returns the document's body without the token, which `claim_folder` adds.
Json to_json(const CreationRecord& creation);
/// Throws for a malformed body.
CreationRecord creation_record_from_json(const Json& json);

/// Writes the file without claiming anything. This is for an experiment that is put together in a
/// private folder, before it is merged into a store.
void write_creation_record(const Path& folder, const CreationRecord& creation);

}  // namespace waypost::store
