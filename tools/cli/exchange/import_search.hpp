// Finds what `waypost import` can take among the files and folders that the user named, and chooses
// the default name of each log's experiment. What counts as a log is decided by
// store/imports/formats/format_detection.hpp.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/imports/source/source_log.hpp"

namespace waypost::cli {

/// The result of a search. Each log appears once, however many paths lead to it.
struct ImportInputs {
  /// Bundles, Comet's archives and receipts.
  std::vector<std::string> package_files;
  std::vector<store::imports::SourceLog> logs;
  /// The default name of each log's experiment, by the log's file.
  std::map<Path, std::string> names;
  /// A message for each file that was skipped although its name suggests a log.
  std::vector<std::string> warnings;
  /// A message for each path that cannot be read, or that was named and holds nothing to import.
  std::vector<std::string> failures;
};

/// Searches folders to any depth, but skips hidden folders, stored experiments, and the folders of
/// trackers that cannot be imported. A bad path becomes a failure, and does not stop the search.
ImportInputs find_import_inputs(const std::vector<std::string>& paths,
                                const store::imports::TableHints& hints);

}  // namespace waypost::cli
