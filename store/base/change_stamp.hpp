// A cheap test for "has this folder changed?". The index, the viewer and `--watch` compare stamps
// to decide whether to read an experiment again.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "store/base/files.hpp"

namespace waypost::store {

/// An uploader leaves `uploads/` out, or each of its own passes would look like a change.
enum class Ledgers : std::uint8_t { included, left_out };

/// Returns a hash of the names, sizes and change times of the files in an experiment's or a
/// ledger's folder, or 0 if the folder cannot be opened. No content is read, so this takes
/// microseconds.
///
/// Take the stamp before reading the files, so that a write in between shows as a change next time.
/// Names that start with a dot are ignored. Of `files/`, `artifacts/` and `checkpoints/`, only the
/// folder's own attributes count. A process that dies changes no file, and so no stamp.
std::uint64_t change_stamp_of(const Path& folder, Ledgers ledgers = Ledgers::included);

/// A change stamp, with what else was seen while it was taken.
struct FolderScan {
  struct Journal {
    std::string name;
    std::int64_t bytes = 0;
    std::int64_t modified_ms = 0;
  };

  std::uint64_t stamp = 0;
  /// The journals in the folder itself, which can grow without a change to the folder's attributes.
  std::vector<Journal> journals{};
  /// The number of filesystem calls that the scan made.
  int calls = 0;
};

FolderScan scan_folder(const Path& folder, Ledgers ledgers);

}  // namespace waypost::store
