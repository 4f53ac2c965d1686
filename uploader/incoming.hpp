#pragma once

#include <string>
#include <vector>

#include "store/parcel.hpp"
#include "store/scratch.hpp"
#include "uploader/receipt.hpp"

namespace waypost::uploader {

/// What came in one file: a bundle, one of Comet's archives, or a receipt.
struct Incoming {
  std::vector<store::Parcel> parcels{};
  std::vector<LedgerCopy> receipts{};
  std::vector<std::string> warnings{};
  /// What of the file is left out.
  std::vector<std::string> problems{};
};

/// Knows the file by its content, and checks all of it. The parcels point into it, or into
/// `scratch`. Throws `Error` for one that cannot be used at all.
Incoming open_incoming(const store::Path& file, const store::ScratchFolder& scratch);

/// Each bundle once, however many of its parts are named, and for a folder its archives and
/// bundles.
std::vector<store::Path> files_among(const std::vector<std::string>& names);

}  // namespace waypost::uploader
