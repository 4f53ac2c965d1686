#include "store/format/manifest.hpp"

#include <future>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/threads.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/secrets/file_search.hpp"

namespace waypost::store {
namespace {

/// Syncs a file and calls `read`. A large file is synced on another thread meanwhile, since waiting
/// for the disk needs no processor.
void sync_while(const Path& path, const std::function<void()>& read) {
  constexpr std::uintmax_t overlapped_bytes_min = 8 * mebibyte;
  const auto sync = std::make_shared<std::packaged_task<void()>>(
      [file = File::open_to_read(path)] { file.sync(); });
  std::future<void> synced = sync->get_future();
  std::error_code unknown;
  if (file_size(path, unknown) < overlapped_bytes_min || unknown) {
    (*sync)();
  } else {
    start_thread_without_signals([sync] { (*sync)(); }).detach();
  }
  read();
  synced.get();
}

class ManifestBuilder {
 public:
  ManifestBuilder(Path root, const Redactor* redactor)
      : root_(std::move(root)), redactor_(redactor) {}

  NewManifest build() {
    add_folder({});
    if (manifest_.entries.empty()) {
      throw Error(ErrorKind::invalid,
                  concat("the checkpoint is empty; write its files into ", root_));
    }
    manifest_.document = encode_manifest(manifest_.entries);
    return std::move(manifest_);
  }

 private:
  void add_folder(const Path& relative) {
    for (const std::string& name : list_folder(root_ / relative)) {
      const Path path = root_ / relative / name;
      if (relative.empty() && name == manifest_name) {
        remove_tree(path);  // It came along when another checkpoint's folder was copied here.
        continue;
      }
      check_name("checkpoint's file name", (relative / name).native());
      std::error_code unreadable;
      const auto status = std::filesystem::symlink_status(path, unreadable);
      if (std::filesystem::is_directory(status)) {
        add_folder(relative / name);
      } else if (std::filesystem::is_regular_file(status) || unreadable) {
        add_file(relative / name);
      } else {
        throw Error(
            ErrorKind::invalid,
            concat(path, " is a link or a special file; a checkpoint must hold real copies"));
      }
    }
    sync_folder(root_ / relative);
  }

  void add_file(const Path& relative) {
    Hasher hasher;
    std::optional<FileSearch> search;
    if (redactor_ != nullptr) search.emplace(*redactor_, relative);
    sync_while(root_ / relative, [&] {
      for_each_block(root_ / relative, [&](std::string_view block) {
        hasher.add(block);
        if (search) search->add(block);
      });
    });
    manifest_.entries.push_back({relative, hasher.digest()});
    manifest_.bytes += manifest_.entries.back().digest.bytes;
    if (search && search->holds_secret()) manifest_.secret_files.push_back(relative);
  }

  Path root_;
  const Redactor* redactor_;
  NewManifest manifest_;
};

}  // namespace

NewManifest build_manifest(const Path& folder, const Redactor* redactor) {
  return ManifestBuilder(folder, redactor).build();
}

std::string encode_manifest(const std::vector<ManifestEntry>& entries) {
  Json files = Json::array();
  for (const auto& [relative, digest] : entries)
    files.push_back({{"path", relative.native()}, {"hash", digest.hash}, {"bytes", digest.bytes}});
  return encode_document({{"files", std::move(files)}}, first_format_version);
}

std::vector<ManifestEntry> read_manifest(const Path& folder, std::string_view hash) {
  const Path file = folder / manifest_name;
  if (!is_present(file)) {
    throw Error(ErrorKind::damaged,
                concat(folder, " has no manifest: it was interrupted, or is not fully copied"));
  }
  const std::string bytes = read_file(file, manifest_bytes_max);
  const Json document = decode_document(bytes, file);
  if (content_hash(bytes) != hash) {
    throw Error(ErrorKind::damaged,
                concat(file, " is damaged: it is not the one that was recorded"));
  }
  std::vector<ManifestEntry> entries;
  for (const Json& entry : document.at("files")) {
    const Path relative = entry.at("path").get<std::string>();
    // This throws for a path that would lead out of the folder.
    safe_join(folder, relative);
    entries.push_back({relative, {.hash = entry.at("hash"), .bytes = entry.at("bytes")}});
  }
  return entries;
}

}  // namespace waypost::store
