// Converts one of Comet's offline archives, a zip that its SDK writes, into an experiment. From
// there it is imported or uploaded like any other. archive_messages.hpp converts each message.
#pragma once

#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"

namespace waypost::uploader {

struct ConvertedArchive {
  /// An experiment with one attempt. It points into the scratch folder, and into the archive.
  store::ExperimentPackage package;
  /// What is not quite as it was logged, such as the torn last line of a killed run.
  std::vector<std::string> warnings;
  /// A line for each of the first messages that are left out.
  std::vector<std::string> problems;
};

/// Reads one of Comet's offline archives, which is not trusted, into a new folder in `scratch`.
/// Throws `damaged` or `invalid` if it is cut off, altered, past a limit, or has nothing.
ConvertedArchive convert_archive(const Path& file, const store::TempFolder& scratch);

}  // namespace waypost::uploader
