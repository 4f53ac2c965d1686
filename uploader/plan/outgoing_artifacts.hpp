// Chooses the records of artifacts that an upload sends, and lists the files of a version.
#pragma once

#include <string>
#include <vector>

#include "store/read/artifacts.hpp"
#include "uploader/destination/outgoing_file.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::uploader {

/// The ledger has this key once the server has all that the record says, or with the value
/// `kept_artifact` once the version was reported as one that cannot leave.
std::string ledger_key_of(const store::ArtifactRecord& record);
inline constexpr const char* kept_artifact = "kept";

struct OutgoingArtifacts {
  OutgoingArtifacts(const store::Experiment& experiment, const LedgerState& ledger,
                    const DeliveryOptions& options);

  std::vector<store::ArtifactRecord> due;
  /// The versions that stay here, for a secret in them or because the server refuses them.
  std::vector<store::ArtifactRecord> kept;
};

/// Returns the files of a version that the experiment has made, or the one link of a reference.
/// Their ids depend on `upload_id`. Throws `damaged`, also if they are in no bundle of this upload.
std::vector<OutgoingFile> files_of_version(const store::Experiment& experiment,
                                           const store::ArtifactRecord& made,
                                           const std::string& upload_id,
                                           const DeliveryOptions& options);

}  // namespace waypost::uploader
