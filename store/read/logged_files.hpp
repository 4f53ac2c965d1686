// Files and links that a run logs: how they become `file` and `link` events, and how they are read
// back. A small file is stored inline, as its event's data, because cluster quotas count files. A
// large one is copied to `files/<content hash>`.
//
// A file's id on a server is a hash of its event's body. A new attribute must therefore be left out
// of the body when it has its default, or every file would be uploaded again.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/hash.hpp"
#include "store/read/experiment.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {

/// The names and types that Waypost treats specially. A patch of this name and type is plain text,
/// whereas one from Comet's SDK is already zipped.
inline constexpr const char* git_patch_name = "git_diff.patch";
inline constexpr const char* git_patch_type = "git-patch";
inline constexpr const char* source_code_type = "source_code";
inline constexpr const char* text_sample_type = "text-sample";

/// All that is recorded about a file besides its bytes.
struct FileAttributes {
  /// Whether secrets in the file are masked, which holds for code, configs, patches and texts. Any
  /// other file is stored unchanged.
  [[nodiscard]] bool is_masked() const;

  std::string name;
  std::optional<std::int64_t> step{};
  std::optional<std::int64_t> epoch{};
  std::string context{};
  /// Comet's word for the kind of file, such as `image` or `source_code`. Empty for a plain file.
  std::string type{};
  /// The name of the model that the file is part of.
  std::string model{};
  /// A map, or null.
  Json metadata{};
  /// The file replaces the earlier files of its name.
  bool overwrites = false;
  /// The file's extension, if `name` does not end in it, as an image's title does not.
  std::string extension{};
  /// The file's id on Comet, if it came with one.
  std::string id{};
  bool is_config = false;
};

/// A `file` event that is ready to be appended. `data` is empty unless the file is inline.
struct FileEvent {
  Json body;
  std::string data;
};

/// Takes the bytes that `read` passes to its sink, and returns the event for the caller to append.
/// A large file is durable in the experiment's `folder` by then. If the bytes come from a `source`
/// that fewer people may read than the experiment, they get a file of their own that is as private.
/// Throws `invalid` for bad attributes.
FileEvent store_file(const Path& folder, std::string_view attempt, const FileAttributes& attributes,
                     const std::function<void(const BlockSink&)>& read, const Path& source = {});

/// Masks the secrets in the bytes of a file for which `is_masked` holds. Throws `invalid` for a
/// file that cannot be read as text.
std::string without_secrets(Redactor& redactor, const FileAttributes& attributes,
                            std::string bytes);

/// Returns `files/HASH`. That path also stands for an inline file in lists of secret files.
std::string stored_path_of(const FileDigest& digest);

/// Returns the body of a `link` event, which names a file that stays where it is. Throws `invalid`
/// for bad attributes or an empty address.
Json link_event(const FileAttributes& attributes, std::string_view uri);

/// A file or a link as a reader sees it. It points into its `Experiment`, which must outlive it.
struct LoggedFile {
  FileAttributes label;
  FileDigest digest{};
  /// Where the bytes are. It is empty for an inline file and for a link.
  Path path{};
  /// Where a linked file is. Empty for one that was stored.
  std::string uri{};
  HistoryEvent event{};
  /// `gc` has deleted the bytes at `path`, because a server has them.
  bool is_freed = false;
};

/// Decodes a `file` or a `link` event.
LoggedFile logged_file(const Experiment& experiment, const HistoryEvent& event);

/// Returns the files and links whose records are not among `known`, in the order of their events.
/// One that was logged twice with the same content and attributes is listed once, unless it
/// overwrites.
std::vector<LoggedFile> logged_files(const Experiment& experiment, const RecordRanges& known = {});

/// Stores `bytes` in `folder` as a masked version of `file`, and updates `body`, a copy of the
/// file's event body, to name them. Returns the data for that event.
std::string replace_bytes(Json& body, std::string_view bytes, const Path& folder,
                          std::string_view attempt, const LoggedFile& file);

/// Returns the id under which a server gets the file. It is the same in every copy of the
/// experiment, and must never change between releases.
std::string asset_id_of(const Experiment& experiment, const LoggedFile& file);

/// Returns the last stored file of this name, or the last at this step. Throws `not_found` with the
/// names or the steps that there are.
LoggedFile find_logged_file(const Experiment& experiment, std::string_view name,
                            std::optional<std::int64_t> step);

/// Throws `not_found` if the file `is_freed`.
void require_unfreed(const LoggedFile& file);

/// Returns all bytes of a stored file, checked. Throws `damaged`, and as `require_unfreed` does.
std::string read_logged_file(const Experiment& experiment, const LoggedFile& file);

/// Throws `damaged` unless `file` is there and has this digest.
void verify_file(const Path& file, const FileDigest& digest);

}  // namespace waypost::store
