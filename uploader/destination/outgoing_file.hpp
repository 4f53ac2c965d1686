// A file on its way to a server, and a server's list of the files that it has.
// plan/outgoing_files.hpp chooses the files, and sync/file_sender.hpp sends them.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/file_extents.hpp"
#include "store/read/logged_files.hpp"

namespace waypost::uploader {

inline constexpr std::string_view image_type = "image";

/// The attributes that are sent with a file's bytes.
struct Asset {
  /// Its `id` is set, and is the same in every copy of the experiment.
  store::FileAttributes label;
  /// For an image: how many images the experiment logged before it.
  std::size_t figure = 0;
  /// The server's id of the version of an artifact that the file belongs to, if any.
  std::string artifact_version{};
};

/// A logged file, a link, or one file of a checkpoint. It points into its experiment.
struct OutgoingFile {
  /// The ledger has this key once the server has acknowledged the file.
  [[nodiscard]] std::string upload_key() const { return "file " + asset.label.id; }
  /// The ledger has this key if the server holds other bytes under the id, as after an upload that
  /// broke off. The file is then sent under a new id.
  [[nodiscard]] std::string corrupt_upload_key() const { return "spoilt " + asset.label.id; }
  /// The ledger has this key once an upload has reported that the file holds a secret.
  [[nodiscard]] std::string kept_key() const { return "kept " + path; }

  Asset asset;
  store::FileDigest digest{};
  /// Where the bytes are on disk. Empty for a link, and for a file whose bytes are in its record.
  std::optional<store::FileExtents> content{};
  /// The target of a link. Empty for any other file.
  std::string uri{};
  /// The event that logged the file. Empty for a checkpoint's file.
  std::optional<store::HistoryEvent> event{};
  /// For a checkpoint's file: the folder of the checkpoint's first shard.
  std::string checkpoint{};
  /// The bytes are in a bundle or an archive that is not part of this upload.
  bool is_elsewhere = false;
  /// The path in the experiment's folder, by which the file is marked as holding a secret.
  std::string path{};
  /// An earlier file has the same name, type and model.
  bool has_earlier_namesake = false;
  /// For a checkpoint's file: another checkpoint that was saved at the same step is the one to use.
  bool has_preferred_namesake = false;
  /// The bytes of a file without `content`. `FilteredFile` fills them in.
  std::string bytes{};
};

struct ListedFile {
  std::string name;
  /// The size in bytes, if the server gives one.
  std::optional<double> size{};
  /// The destination has itself made sure that the server has as many bytes as were sent.
  bool is_checked = false;
  /// The server made this file from those of `ServerTraits::joined_type` that have one name.
  bool is_joined = false;
  std::string context{};
};

/// The files that a server lists, by id.
using RemoteFiles = std::map<std::string, ListedFile>;

/// Whether the list has the file's id with the right size. An id alone proves nothing, because an
/// upload that broke off may have left it.
inline bool is_listed_whole(const RemoteFiles& listed, const OutgoingFile& file) {
  const auto found = listed.find(file.asset.label.id);
  return found != listed.end() && (!file.uri.empty() || found->second.is_checked ||
                                   found->second.size == static_cast<double>(file.digest.bytes));
}

}  // namespace waypost::uploader
