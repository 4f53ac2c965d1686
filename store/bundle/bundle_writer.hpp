#pragma once

#include <list>
#include <string>
#include <vector>

#include "store/base/json.hpp"
#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"

namespace waypost::store {

/// The bundle appears under its name only when it is whole and synced. It is as private as the most
/// private file in it.
class BundleWriter {
 public:
  /// No file gets more than `part_bytes`.
  BundleWriter(Path file, std::uint64_t part_bytes);

  /// A member that is damaged is left out, and named in the result. If one has vanished, as a
  /// pruned checkpoint does, this throws `not_found` and has added nothing.
  std::vector<std::string> add(const ExperimentPackage& package);
  /// Returns the parts.
  std::vector<Path> finish();

  [[nodiscard]] std::uint64_t size() const { return size_; }
  /// Whether it was the bundle that could not be written, and not a member that could not be read.
  [[nodiscard]] bool has_failed() const { return has_failed_; }

 private:
  void write(std::string_view bytes);
  void cut_back_to(std::uint64_t size);

  Path file_;
  std::uint64_t part_bytes_;
  std::list<TempFile> parts_;
  std::uint64_t size_ = 0;
  bool has_failed_ = false;
  Json experiments_ = Json::array();
};

}  // namespace waypost::store
