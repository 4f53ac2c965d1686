#pragma once

#include <memory>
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
  /// Where the parcels point to, unless it is into the file itself.
  std::shared_ptr<store::ScratchFolder> scratch{};
};

/// Knows the file by its content, and checks all of it. Throws `Error` for one that cannot be used.
Incoming open_incoming(const store::Path& file);

/// By its start alone.
bool looks_like_receipt(const store::Path& file);

/// Each bundle once, however many of its parts are named, and for a folder its archives and
/// bundles.
std::vector<store::Path> files_among(const std::vector<std::string>& names);

}  // namespace waypost::uploader
