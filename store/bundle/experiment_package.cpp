#include "store/bundle/experiment_package.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/format/bundle_sidecar.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/format/manifest.hpp"

namespace waypost::store {
namespace {

/// Splits a path at its slashes. Returns no parts unless every part is a plain name.
std::vector<std::string_view> plain_parts(std::string_view path) {
  constexpr std::size_t part_bytes_max = 255;
  std::vector<std::string_view> parts;
  for (std::size_t start = 0; start <= path.size(); start += parts.back().size() + 1) {
    const std::string_view part = path.substr(start, path.find('/', start) - start);
    if (part.empty() || part == "." || part == ".." || part.size() > part_bytes_max ||
        part.find('\0') != std::string_view::npos) {
      return {};
    }
    parts.push_back(part);
  }
  return parts;
}

void add_entries(ExperimentPackage& package, const Path& folder, const Path& relative) {
  for (const std::string& name : list_folder(folder / relative)) {
    const Path file = folder / relative / name;
    if (std::filesystem::is_directory(file)) {
      add_entries(package, folder, relative / name);
    } else if (kind_of_entry((relative / name).native())) {
      const FileDigest digest = digest_file(file);
      package.entries.push_back({relative / name, digest, FileExtents(file, digest.bytes)});
    }
  }
}

}  // namespace

std::optional<PackageEntry::Kind> kind_of_entry(std::string_view path) {
  const std::vector<std::string_view> parts = plain_parts(path);
  if (parts.empty() || path.size() > 2 * name_bytes_max) return std::nullopt;
  if (path == experiment_document) return PackageEntry::Kind::creation_record;
  if (parts.size() == 1 && is_database(path)) return PackageEntry::Kind::database;
  if (parts.size() == 1 && is_bundle_sidecar(path)) return PackageEntry::Kind::sidecar;
  if (parts.size() == 2 && parts[0] == files_folder) return PackageEntry::Kind::payload;
  if (parts.size() == 3 && parts[0] == uploads_folder && is_receipt(parts[2]))
    return PackageEntry::Kind::receipt;
  if (parts.size() < 3 || (parts[0] != checkpoints_folder && parts[0] != artifacts_folder))
    return std::nullopt;
  return parts.size() == 3 && parts[2] == manifest_name ? PackageEntry::Kind::manifest
                                                        : PackageEntry::Kind::payload;
}

std::uint64_t ExperimentPackage::bytes() const {
  std::uint64_t total = 0;
  for (const PackageEntry& entry : entries) total += entry.digest.bytes;
  return total;
}

bool ExperimentPackage::is_anonymized() const {
  return std::ranges::any_of(entries, [](const PackageEntry& entry) {
    return is_bundle_sidecar(entry.path) && entry.digest.bytes <= bundle_index_bytes_max &&
           decode_document(entry.content.read_all(), entry.path).value("anonymized", Json()) ==
               true;
  });
}

ExperimentPackage package_of(const Path& folder) {
  ExperimentPackage package{.key = folder.filename(), .entries = {}};
  add_entries(package, folder, {});
  return package;
}

void unpack(const PackageEntry& entry, const Path& folder) {
  const Path target = safe_join(folder, entry.path);
  make_folders(target.parent_path());
  const File file = entry.path.starts_with(artifacts_folder) ? File::create_read_only(target)
                                                             : File::create(target);
  file.restrict_to(entry.content.file());
  std::uint64_t written = 0;
  entry.content.verify(entry.digest, [&](std::string_view block) {
    file.write_at(written, block);
    written += block.size();
  });
  file.sync();
  sync_folder(target.parent_path());
}

}  // namespace waypost::store
