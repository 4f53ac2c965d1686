// Writes packages into a bundle (see bundle_format.hpp). It copies bytes and checks their hashes.
// What goes into a package, and in what form, is decided by snapshot.hpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "store/base/json.hpp"
#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"
#include "store/format/version.hpp"

namespace waypost::store {

/// Writes to temporary files, so the bundle appears under its name only when it is whole and
/// synced. The bundle's permissions are those of the most private file in it. At most two parts are
/// open at a time.
class BundleWriter {
 public:
  /// Starts a bundle whose parts have at most `part_bytes` each, which must hold the header.
  BundleWriter(Path file, std::uint64_t part_bytes);
  ~BundleWriter();
  BundleWriter(const BundleWriter&) = delete;
  BundleWriter& operator=(const BundleWriter&) = delete;

  /// Adds one experiment. A damaged entry is left out, and named in the result. If an entry has
  /// vanished, as a pruned checkpoint does, this throws `not_found` and has added nothing.
  std::vector<std::string> add(const ExperimentPackage& package);
  /// Writes the index, publishes the parts in place of any earlier bundle of that name, and returns
  /// their paths. Call it once.
  std::vector<Path> finish();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// After an exception, whether the bundle could not be written. If not, an entry could not be
  /// read, and the caller may go on with other experiments.
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  /// Returns where a part is until it is published.
  [[nodiscard]] Path temporary_part(std::size_t index) const;
  [[nodiscard]] const File& last_part() const { return later_ ? *later_ : first_.file(); }
  void begin_part();
  void write(std::string_view bytes);
  /// Takes back all that was written after the first `size` bytes.
  void cut_back_to(std::uint64_t size);

  Path file_;
  std::uint64_t part_bytes_;
  /// Its lock also shows that the other parts, whose names extend its name, are in use.
  TempFile first_;
  /// The last part, unless that is the first.
  std::optional<File> later_;
  std::size_t parts_ = 1;
  std::uint64_t size_ = 0;
  bool has_failed_ = false;
  std::uint32_t version_ = first_format_version;
  Json experiments_ = Json::array();
};

}  // namespace waypost::store
