#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/hash.hpp"
#include "store/read/experiment.hpp"
#include "store/secrets/redactor.hpp"

// Files that a run logs. A small one rides in its record, because cluster quotas count files. A
// large one is copied to `files/<content hash>`.
namespace waypost::store {

/// A patch of this name and type is plain text, where one from Comet's SDK is already zipped.
inline constexpr const char* git_patch_name = "git_diff.patch";
inline constexpr const char* git_patch_type = "git-patch";
inline constexpr const char* source_code_type = "source_code";
inline constexpr const char* text_sample_type = "text-sample";

/// All that is said of a file besides its bytes.
struct FileAttributes {
  /// Whether secrets in the file are masked: it is code, a config, a patch or a text. Any other
  /// file is stored whole.
  [[nodiscard]] bool is_masked() const;

  std::string name;
  std::optional<std::int64_t> step{};
  std::optional<std::int64_t> epoch{};
  std::string context{};
  /// Comet's word for it, such as `image` or `source_code`. Empty for a plain file.
  std::string type{};
  /// The model that it is part of.
  std::string model{};
  /// A map, or null.
  Json metadata{};
  /// It replaces the earlier files of its name.
  bool overwrites = false;
  /// For a name that does not end in it, such as an image's title.
  std::string extension{};
  /// Its id on Comet, if it came with one.
  std::string id{};
  bool is_config = false;
};

struct FileEvent {
  Json body;
  std::string data;
};

/// Takes the bytes that `read` gives, stores them if they are many, and returns the event to
/// append. If they come from a `source` that fewer people may read than the experiment, they get a
/// file of their own that is as private. Throws `invalid` for a bad label.
FileEvent store_file(const Path& folder, std::string_view attempt, const FileAttributes& label,
                     const std::function<void(const BlockSink&)>& read, const Path& source = {});

/// The bytes of a file whose label `is_masked`, without their secrets. Throws `invalid` for a file
/// that cannot be read as text.
std::string without_secrets(Redactor& redactor, const FileAttributes& label, std::string bytes);

/// `files/HASH`. It also stands for a small file, whose bytes are in its record.
std::string stored_path_of(const FileDigest& digest);

/// The body of a `link` event: a file that stays where it is.
Json link_event(const FileAttributes& label, std::string_view uri);

struct LoggedFile {
  FileAttributes label;
  FileDigest digest{};
  /// Empty for a small file, whose bytes are `Experiment::data_of(*event)`, and for a link.
  Path path{};
  /// Where a linked file is. Empty for one that was stored.
  std::string uri{};
  const HistoryEvent* event = nullptr;
};

/// Of a `file` or a `link` event.
LoggedFile logged_file(const Experiment& experiment, const HistoryEvent& event);

/// Files and links. What was logged twice in the same way is listed once.
std::vector<LoggedFile> logged_files(const Experiment& experiment);

/// Stores `bytes` in `folder` as a new version of `file`, and makes the `body` of its event name
/// them. Returns the event's data.
std::string replace_bytes(Json& body, std::string_view bytes, const Path& folder,
                          std::string_view attempt, const LoggedFile& file);

/// The id under which a server gets the file. It is the same in every copy of the experiment.
std::string asset_id_of(const Experiment& experiment, const LoggedFile& file);

/// All of a stored file's bytes. Throws `damaged`.
std::string read_logged_file(const Experiment& experiment, const LoggedFile& file);

/// Throws `damaged` unless `file` is there and has this digest.
void verify_file(const Path& file, const FileDigest& digest);

}  // namespace waypost::store
