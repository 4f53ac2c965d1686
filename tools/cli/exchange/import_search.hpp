#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/imports/source/source_log.hpp"

namespace waypost::cli {

struct ImportSearch {
  /// Folders are searched to any depth, but for hidden ones, stores, and the folders of trackers
  /// that are not read.
  ImportSearch(const std::vector<std::string>& paths, const store::imports::TableHints& hints);

  /// Bundles, Comet's archives and receipts.
  std::vector<std::string> parcel_files;
  std::vector<store::imports::SourceLog> logs;
  /// What the experiment of each log is called, by the log's file.
  std::map<store::Path, std::string> names;
  /// A sentence for each file that looks like a log by its name only.
  std::vector<std::string> warnings;
  /// A sentence for each thing that was named and is of no use, or could not be read.
  std::vector<std::string> failures;
};

}  // namespace waypost::cli
