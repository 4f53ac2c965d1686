#include "store/bundle/bundle_reader.hpp"

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/bundle/bundle_format.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {
namespace {

[[noreturn]] void refuse_bundle(const Path& file, std::string_view fault) {
  throw Error(ErrorKind::damaged, concat(file, " ", fault));
}

std::uint64_t size_of(const Path& file) {
  std::error_code error;
  const std::uintmax_t bytes = std::filesystem::file_size(file, error);
  errno = error.value();
  if (error) throw_system_error("read", file);
  return bytes;
}

/// Returns the whole bundle as one range of bytes, after checking the size of each part.
FileExtents join_parts(const Path& first, const BundleHeader& header) {
  FileExtents whole;
  // The parts may have been joined with `cat`.
  const std::uint64_t part_bytes =
      size_of(first) > header.part_bytes ? header.total_bytes : header.part_bytes;
  for (std::size_t index = 0; whole.size() < header.total_bytes; ++index) {
    const Path part = bundle_part(first, index);
    if (index == bundle_parts_max) refuse_bundle(first, "has more parts than a bundle can have");
    if (!is_present(part))
      refuse_bundle(first, concat("is cut off: its part ", part, " is missing"));
    const std::uint64_t expected = std::min(part_bytes, header.total_bytes - whole.size());
    const std::uint64_t bytes = size_of(part);
    if (bytes != expected) {
      refuse_bundle(part, concat(bytes < expected ? "is cut off" : "was altered", ": it has ",
                                 pluralize(bytes, "byte"), ", and should have ",
                                 pluralize(expected, "byte")));
    }
    whole.append(part, bytes);
  }
  return whole;
}

/// `contents` is all that lies between the header and the index. The entries must cover it exactly,
/// so that no byte is outside a checksum.
std::vector<ExperimentPackage> packages_in(const Json& index, const FileExtents& contents,
                                           const Path& file) {
  std::vector<ExperimentPackage> packages;
  std::uint64_t offset = 0;
  for (const Json& experiment : index.at("experiments")) {
    ExperimentPackage& package = packages.emplace_back(experiment.at("key").get<std::string>());
    if (!is_key(package.key))
      refuse_bundle(file, concat("has the bad key ", in_quotes(package.key)));
    std::set<std::string> paths;
    for (const Json& listed : experiment.at("members")) {
      const std::string path = listed.at("path");
      const FileDigest digest{.hash = listed.at("hash"), .bytes = listed.at("bytes")};
      const bool is_misnamed = path.starts_with(concat(files_folder, "/")) &&
                               path != concat(files_folder, "/", digest.hash);
      if (!kind_of_entry(path) || is_misnamed || !paths.insert(path).second) {
        refuse_bundle(file, concat("names ", in_quotes(path), ", which no experiment has"));
      }
      if (digest.bytes > contents.size() - offset) refuse_bundle(file, "lists more than it holds");
      package.entries.push_back({path, digest, contents.slice(offset, digest.bytes)});
      offset += digest.bytes;
    }
  }
  if (offset != contents.size()) refuse_bundle(file, "holds more than it lists");
  return packages;
}

std::vector<ExperimentPackage> read_index(const Path& file) {
  const BundleHeader header = read_bundle_header(file);
  if (header.index_bytes > bundle_index_bytes_max ||
      header.total_bytes < bundle_header_bytes + header.index_bytes) {
    refuse_bundle(file, "has a malformed header");
  }
  const FileExtents whole = join_parts(file, header);
  const std::uint64_t index_at = header.total_bytes - header.index_bytes;
  try {
    return packages_in(decode_document(whole.slice(index_at, header.index_bytes).read_all(), file),
                       whole.slice(bundle_header_bytes, index_at - bundle_header_bytes), file);
  } catch (const Json::exception& error) {
    refuse_bundle(file, concat("has a malformed index: ", error.what()));
  }
}

}  // namespace

Path first_part_of(const Path& file) {
  const std::string extension = file.extension();
  const Path first = Path(file).replace_extension();
  std::error_code absent;
  const auto starts_bundle = [&](const Path& one) {
    return is_regular_file(one, absent) &&
           File::open_to_read(one).read_at(0, bundle_magic.size()) == bundle_magic;
  };
  const bool is_numbered = extension.size() == 4 && parse_number<unsigned>(extension.substr(1));
  return is_numbered && starts_bundle(first) && !starts_bundle(file) ? first : file;
}

std::vector<ExperimentPackage> read_bundle(const Path& file) {
  try {
    std::vector<ExperimentPackage> packages = read_index(file);
    for (const ExperimentPackage& package : packages) {
      for (const PackageEntry& entry : package.entries) entry.content.verify(entry.digest);
    }
    return packages;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    throw Error(ErrorKind::damaged,
                concat(error.what(), "; nothing of it is used, so copy it again"));
  }
}

}  // namespace waypost::store
