#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"
#include "uploader/ledger/receipt.hpp"

namespace waypost::uploader {

/// What came in one file: a bundle, one of Comet's archives, or a receipt.
struct Incoming {
  std::vector<store::ExperimentPackage> packages{};
  std::vector<LedgerCopy> receipts{};
  std::vector<std::string> warnings{};
  /// What of the file is left out.
  std::vector<std::string> problems{};
  /// Where the parcels point to, unless it is into the file itself.
  std::shared_ptr<store::TempFolder> scratch{};
};

/// Knows the file by its content, and checks all of it. Throws `Error` for one that cannot be used.
Incoming open_incoming(const store::Path& file);

/// These two go by its start alone.
bool starts_like_incoming(const store::Path& file);
bool looks_like_receipt(const store::Path& file);

/// Whether a file in a folder that was named is meant, going by its name or its start.
bool is_worth_opening(const store::Path& file);
/// For a file deeper down, where other zips are common: whether it is a bundle or an archive.
bool is_bundle_or_archive(const store::Path& file);

/// Each bundle once, however many of its parts are named, and for a folder its archives and
/// bundles.
std::vector<store::Path> files_among(const std::vector<std::string>& names);

}  // namespace waypost::uploader
