// Turns the keys, names and files that were typed after `waypost upload` into experiments' folders.
//
// The records of a bundle or an archive are merged into a store in the state folder, and are sent
// from there. So the files of one key make one history with one ledger, in whatever order they
// come. Large files are not copied, and are sent straight from the bundle.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"
#include "store/index/store.hpp"
#include "tools/cli/commands.hpp"
#include "uploader/destination/server_traits.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::cli {

/// The selection must outlive the upload, since `packaged_files` may point into its temporary
/// folders.
class UploadSelection {
 public:
  /// A dry run keeps nothing, and a watch may name a whole key that has not started yet.
  UploadSelection(const std::string& store_path, const UploadArguments& arguments,
                  const uploader::ServerTraits& server);

  /// Whether records from files are in `TMPDIR`, and so will not be kept.
  [[nodiscard]] bool is_temporary() const { return scratch_.has_value(); }

  /// Empty if only files were named.
  std::optional<store::Store> store;
  std::vector<std::string> keys;
  std::vector<Path> in_store;
  std::vector<Path> from_files;
  uploader::PackagedFiles packaged_files;
  /// False if a file could not be used, in whole or in part. The reason has been printed.
  bool is_whole = true;

 private:
  void add_package(const store::ExperimentPackage& package, bool is_dry_run);
  /// Merges the package into a temporary copy of what is kept of its key, and returns that folder.
  Path merge_in_scratch(const store::ExperimentPackage& package, const Path& subfolder);

  /// Takes the place of `kept_` in a dry run, and once that has failed.
  std::optional<store::TempFolder> scratch_;
  /// The converted archives that `packaged_files` points into.
  std::vector<std::shared_ptr<store::TempFolder>> unpacked_;
  /// The store that the records of bundles and archives are merged into.
  Path kept_;
};

}  // namespace waypost::cli
