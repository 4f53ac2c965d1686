// Opens bundles, Comet's archives and receipts for the two commands that take them, `import` and
// `upload`. uploader/airgap/incoming.hpp reads each file; this adds parallelism and reporting.
#pragma once

#include <functional>

#include "uploader/airgap/incoming.hpp"

namespace waypost::cli {

/// What a command does with the contents of the files. Both functions run on the calling thread.
struct IncomingHandler {
  /// Takes one experiment. The package's files exist for as long as a copy of `temp` is kept.
  std::function<void(const store::ExperimentPackage&,
                     const std::shared_ptr<store::TempFolder>& temp)>
      on_package;
  std::function<void(const uploader::Receipt&, const Path& file)> on_receipt;
};

/// Opens the named files, a few at a time, and passes their contents to the handler in order. A
/// failure is printed, and does not stop the rest. Returns whether there was none.
bool open_incoming_files(const std::vector<std::string>& names, const IncomingHandler& handler);

}  // namespace waypost::cli
