// Opens a file that was carried across an air gap: a bundle, one of Comet's offline archives, or a
// receipt. `waypost import` and `waypost upload FILE` both start here. A file is recognized by its
// content, since its name may have changed on the way.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/base/temp_files.hpp"
#include "store/bundle/experiment_package.hpp"
#include "uploader/ledger/receipt.hpp"

namespace waypost::uploader {

/// What one file held.
struct Incoming {
  std::vector<store::ExperimentPackage> packages{};
  std::vector<Receipt> receipts{};
  std::vector<std::string> warnings{};
  /// A line for each part of the file that is left out.
  std::vector<std::string> problems{};
  /// Keeps alive the folder that the packages point into. Null if they point into the file itself.
  std::shared_ptr<store::TempFolder> scratch{};
};

/// Reads and checks the whole file. Throws `Error` for one that cannot be used.
Incoming open_incoming(const Path& file);

/// Whether the file's first bytes are those of a bundle, a zip or a receipt.
bool starts_like_incoming(const Path& file);
/// Whether they are those of a receipt.
bool looks_like_receipt(const Path& file);

/// Whether a file in a folder that the user named should be opened, going by its name or its first
/// bytes.
bool is_worth_opening(const Path& file);
/// A stricter test, for files deeper down, where other zips are common.
bool is_bundle_or_archive(const Path& file);

/// Returns the files to open: each bundle once, however many of its parts are named, and for a
/// folder the archives and bundles in it.
std::vector<Path> files_among(const std::vector<std::string>& names);

}  // namespace waypost::uploader
