#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"
#include "store/read/store.hpp"
#include "tools/cli/commands.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/plan/options.hpp"

namespace waypost::cli {

/// From the keys and files that were typed to the experiments' folders.
///
/// The records of a bundle or an archive are merged into a store in the state folder, and sent from
/// there. So the files of one key make one history, in whatever order they come.
class UploadSelection {
 public:
  /// A dry run keeps nothing, and a watch may name a whole key that has not started yet.
  UploadSelection(const std::string& store_path, const UploadArguments& arguments,
                  const uploader::CometServer& destination);

  /// Empty unless keys were given, or nothing was.
  std::optional<store::Store> store;
  std::vector<std::string> keys;
  std::vector<store::Path> in_store;
  std::vector<store::Path> from_files;
  uploader::PackagedFiles carried;
  /// False if a file could not be used, in whole or in part. That has been said.
  bool is_whole = true;

 private:
  void add_parcel(const store::ExperimentPackage& package, bool is_dry_run);

  std::optional<store::TempFolder> scratch_;
  /// What `carried` points into.
  std::vector<std::shared_ptr<store::TempFolder>> unpacked_;
  store::Path kept_;
};

}  // namespace waypost::cli
