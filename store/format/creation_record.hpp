#pragma once

#include "store/base/files.hpp"
#include "store/format/attempt.hpp"

namespace waypost::store {

/// How an experiment came to be: the content of its `experiment.json`.
struct CreationRecord {
  /// Unique to this creation, so it tells our experiment from another with the same key.
  std::string token{};
  std::int64_t created_ms = 0;
  /// What the upload must make sure of. `get` means that the key must already be on Comet.
  Mode mode = Mode::get_or_create;
  /// The creator's start, but for `launch` and `after`.
  AttemptStart creator{};
  int creator_rank = 0;
};

Json to_json(const CreationRecord& origin);
CreationRecord creation_record_from_json(const Json& json);

/// For an experiment that is put together out of sight, before it is merged into a store.
void write_creation_record(const Path& folder, const CreationRecord& origin);

}  // namespace waypost::store
