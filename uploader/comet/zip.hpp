// Reads and writes zip files through libzip, as far as Comet's offline archives and its git patches
// need. A zip that is read is not trusted. Failures throw `Error`.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "store/base/file_extents.hpp"
#include "store/read/logged_files.hpp"

struct zip;
struct zip_source;

namespace waypost::uploader {

class ZipReader {
 public:
  /// Refuses a zip that would unpack to more than both 256 MiB and 200 times its size.
  explicit ZipReader(Path file);

  struct Entry {
    std::uint64_t index = 0;
    std::uint64_t bytes = 0;
    std::uint32_t crc = 0;
  };

  [[nodiscard]] bool is_empty() const;
  /// A name is only ever looked up, and never used as a path. All members may be in one folder, as
  /// when somebody has unpacked the archive and zipped the folder.
  [[nodiscard]] std::optional<Entry> find(const std::string& name) const;
  /// Gives the member's bytes to `take`. Throws `damaged` if they do not match the entry, or if too
  /// much has been read in all.
  void read(const Entry& entry, const store::BlockSink& take);

  struct InPlace {
    store::FileExtents content;
    store::FileDigest digest;
  };
  /// Checks a member that is not compressed, and returns where its bytes lie in the zip. Returns
  /// nothing for any other member, or if the check fails, and `read` then gives it or says why not.
  std::optional<InPlace> find_in_place(const Entry& entry);

 private:
  [[nodiscard]] std::optional<store::FileExtents> locate(const Entry& entry) const;

  Path file_;
  /// `zip_` owns this.
  zip_source* source_ = nullptr;
  std::unique_ptr<zip, void (*)(zip*)> zip_;
  std::string folder_;
  std::uint64_t allowance_ = 0;
};

class ZipWriter {
 public:
  explicit ZipWriter(Path file);

  /// The source must stay until `close`, which reads it. It is stored uncompressed, as Comet's SDK
  /// does.
  void add_file(const std::string& name, const Path& source);
  /// Writes the zip. Nothing is written without this call.
  void close();

 private:
  [[noreturn]] void fail() const;

  Path file_;
  std::unique_ptr<zip, void (*)(zip*)> zip_;
};

/// Comet takes a patch only inside a zip.
inline bool needs_zipping(const store::FileAttributes& label) {
  return label.type == store::git_patch_type && label.name == store::git_patch_name;
}
std::string zipped_patch(std::string_view patch);

}  // namespace waypost::uploader
