#pragma once

#include <string>
#include <vector>

#include "store/imports/log.hpp"

namespace waypost::cli {

struct FoundLog {
  store::imports::Log log;
  /// For its experiment: after its path.
  std::string name;
  store::imports::Chosen chosen;
};

struct ImportSearch {
  /// Folders are searched to any depth, but for hidden ones and for stores.
  ImportSearch(const std::vector<std::string>& names, const store::imports::TableHints& hints);

  /// Bundles, Comet's archives and receipts.
  std::vector<std::string> parcel_files;
  std::vector<FoundLog> logs;
  /// A sentence for each file that looks like a log by its name only.
  std::vector<std::string> warnings;
  /// A sentence for each thing that was named and is of no use, or could not be read.
  std::vector<std::string> failures;
};

}  // namespace waypost::cli
