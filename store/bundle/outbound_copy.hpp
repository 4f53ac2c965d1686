// Decides how each event and file of an experiment leaves in a bundle: as it is, masked, or not at
// all. It asks the `OutboundFilter` about secrets and the `Anonymizer` about names. snapshot.cpp,
// its only user, then writes the records according to the public members.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "store/bundle/experiment_package.hpp"
#include "store/format/manifest.hpp"
#include "store/outbound/anonymizer.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/masked_series.hpp"

namespace waypost::store {

/// Files whose bytes change are written into the copy's folder. The others are only listed, and
/// stay where they are. The `add` calls throw `damaged` for a file that is missing or altered. The
/// experiment must outlive this object.
class OutboundCopy {
 public:
  /// The body and the data with which an event leaves.
  struct Record {
    std::string json;
    std::string data;
  };

  OutboundCopy(const Experiment& experiment, Path folder, OutboundFilter filter, bool strips_names);

  /// Decides on an event and, if it logged a file, on that file. Add all events before any shard.
  void add_event(const HistoryEvent& event);
  /// Decides on a shard's files, which the bundle carries if `is_sent` is set. Call it for the
  /// other shards too: masking a name changes a manifest's hash, and the `checkpoint` event must be
  /// the same in every bundle.
  void add_shard(const StoredCheckpoint::Shard& shard, bool is_sent);

  /// Returns a metric's name or context, or the path of a checkpoint's file, as it leaves.
  [[nodiscard]] std::string name_of(const std::string& name) const;

  /// Is set if the copy is to have no names of users or hosts.
  std::optional<Anonymizer> anonymizer;
  /// The events that leave in another form, by attempt and number.
  std::map<std::pair<std::string, std::uint64_t>, Record> rewritten;
  /// The events that do not leave.
  RecordRanges withheld;
  /// The files that leave as they are.
  std::vector<PackageEntry> payload;
  /// The paths in the copy at which a checkpoint lacks a file.
  std::set<std::string> files_left_out;
  /// The names of the files that stay here for their secrets, by their paths in the original.
  std::map<std::string, std::string> secret_files;
  /// The names of the binary files that stay here because they name a user or a host.
  std::vector<std::string> naming_files;
  /// Adds the files of a version. Masking would make it another version, so all of them are left
  /// out if one holds a secret or a name. Throws `damaged`.
  void add_artifact(const ArtifactRecord& made);

 private:
  bool may_leave(const ArtifactRecord& made, const ManifestEntry& entry, const Path& file);
  [[nodiscard]] Json body_of(const HistoryEvent& event) const;
  void rewrite(const HistoryEvent& event, const Json& body, std::string data);
  void withhold(const HistoryEvent& event);
  void add_file(const LoggedFile& file);
  [[nodiscard]] bool has_secret_in_a_name(const StoredCheckpoint::Shard& shard) const;
  /// Decides on one file of a shard, and returns its entry in the copy's manifest.
  ManifestEntry add_shards_file(const StoredCheckpoint::Shard& shard, const ManifestEntry& stored,
                                bool is_sent);
  void add_payload(const std::string& path, const Path& file, const FileDigest& digest);
  void write(const std::string& path, std::string_view bytes, const Path& source) const;

  const Experiment* experiment_;
  Path folder_;
  OutboundFilter filter_;
  SeriesMasks masks_;
  /// The `checkpoint` events, by folder.
  std::map<std::string, HistoryEvent> saves_;
  std::set<std::string> payload_paths_;
};

}  // namespace waypost::store
