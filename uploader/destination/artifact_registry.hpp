// The calls by which a server gets artifacts and models. sync/artifact_sender.cpp makes them in
// this order: `find`, and for a version that is absent `open`, `send_file` for each file and
// `close`, and last `link`. The contracts of destination.hpp hold here too.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/format/artifact_record.hpp"
#include "uploader/destination/outgoing_file.hpp"
#include "uploader/net/client.hpp"

namespace waypost::uploader {

struct FileObserver;

/// A version on a server.
struct RemoteVersion {
  RequestResult result{.outcome = RequestResult::Outcome::accepted};
  /// What the server calls the version. After `find`, an empty one means that it has none whole.
  std::string id{};
};

/// The files that a server lists for a version: their sizes, where it gives them, by their paths.
using VersionListing = std::map<std::string, std::optional<std::int64_t>>;

/// The records that it is given have their secrets masked.
class ArtifactRegistry {
 public:
  virtual ~ArtifactRegistry() = default;

  /// Looks for the whole version, whichever run has sent it.
  virtual Task<RemoteVersion> find(store::ArtifactRecord record) = 0;
  /// Returns nothing if the server does not list the files of the version that `find` would find.
  virtual Task<std::optional<VersionListing>> list_files(store::ArtifactRecord record) = 0;
  /// Begins a version. Its id is kept in the ledger, so that an interrupted upload goes on.
  virtual Task<RemoteVersion> open(store::ArtifactRecord record) = 0;
  /// A reference has one file, which is a link.
  virtual Task<RequestResult> send_file(store::ArtifactRecord record, std::string id,
                                        OutgoingFile file, const FileObserver& observer) = 0;
  /// Makes the version whole, so that `find` finds it. The id may change.
  virtual Task<RemoteVersion> close(store::ArtifactRecord record, std::string id) = 0;
  /// Gives the version the record's aliases, or records that the run has used it. The id is empty
  /// for a use of a version that the server lacks. This is safe to repeat.
  virtual Task<RequestResult> link(store::ArtifactRecord record, std::string id) = 0;
};

}  // namespace waypost::uploader
