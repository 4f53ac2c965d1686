#pragma once

#include <functional>

#include "uploader/airgap/incoming.hpp"

namespace waypost::cli {

struct IncomingHandler {
  /// The parcel's files last as long as `scratch` is kept.
  std::function<void(const store::ExperimentPackage&,
                     const std::shared_ptr<store::TempFolder>& scratch)>
      on_parcel;
  std::function<void(const uploader::LedgerCopy&, const store::Path& file)> on_receipt;
};

/// Opens bundles, archives and receipts, a few at a time, and hands on what they hold in their
/// order. A failure is named, and holds up nothing else. Returns whether there was none.
bool receive(const std::vector<std::string>& names, const IncomingHandler& recipient);

}  // namespace waypost::cli
