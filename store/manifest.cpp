#include "store/manifest.hpp"

#include <waypost/error.hpp>

#include "store/document.hpp"
#include "store/limits.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

void describe(const Path& root, const Path& relative, Json& files, std::uint64_t& bytes) {
  for (const std::string& name : list_folder(root / relative)) {
    const Path path = root / relative / name;
    if (relative.empty() && name == manifest_name) {
      remove_tree(path);  // It came along when another checkpoint's folder was copied here.
      continue;
    }
    check_name("checkpoint's file name", (relative / name).native());
    std::error_code unreadable;
    const auto status = std::filesystem::symlink_status(path, unreadable);
    if (std::filesystem::is_directory(status)) {
      describe(root, relative / name, files, bytes);
    } else if (std::filesystem::is_regular_file(status) || unreadable) {
      File::open_to_read(path).sync();
      const FileDigest digest = digest_file(path);
      files.push_back(
          {{"path", (relative / name).native()}, {"hash", digest.hash}, {"bytes", digest.bytes}});
      bytes += digest.bytes;
    } else {
      throw Error(ErrorKind::invalid,
                  concat(path, " is a link or a special file; a checkpoint must hold real copies"));
    }
  }
  sync_folder(root / relative);
}

}  // namespace

NewManifest describe_and_sync(const Path& folder) {
  Json files = Json::array();
  NewManifest manifest;
  describe(folder, {}, files, manifest.bytes);
  if (files.empty()) {
    throw Error(ErrorKind::invalid,
                concat("the checkpoint is empty; write its files into ", folder));
  }
  manifest.document = encode_document({{"files", std::move(files)}});
  return manifest;
}

std::vector<ManifestEntry> read_manifest(const Path& folder, std::string_view hash) {
  const Path file = folder / manifest_name;
  if (!is_present(file)) {
    throw Error(ErrorKind::damaged,
                concat(folder, " has no manifest: it was interrupted, or is not fully copied"));
  }
  const std::string bytes = read_file(file, 256 * mebibyte);
  const Json document = decode_document(bytes, file);
  if (content_hash(bytes) != hash) {
    throw Error(ErrorKind::damaged,
                concat(file, " is damaged: it is not the one that was recorded"));
  }
  std::vector<ManifestEntry> entries;
  for (const Json& entry : document.at("files")) {
    const Path relative = entry.at("path").get<std::string>();
    inside(folder, relative);
    entries.push_back({relative, {.hash = entry.at("hash"), .bytes = entry.at("bytes")}});
  }
  return entries;
}

}  // namespace waypost::store
