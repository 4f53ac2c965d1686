// Reads a journal, which is a header followed by the records of record.hpp. The file may still be
// growing, may have been cut by a crash, or may be damaged, and the scanner tells these apart.
// journal_reader.hpp turns the records into a `Segment`. The uploader's ledger uses the same
// format.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/record.hpp"
#include "store/format/version.hpp"

namespace waypost::store {

/// The bytes that a journal starts with.
std::string journal_header(std::uint32_t version = first_format_version);

/// Finds the valid records in a journal's bytes, which it takes in pieces of any size. After damage
/// it carries on at the next valid record. An unfinished or zero-filled tail is not damage: it
/// means that the record has not been written yet.
class JournalScanner {
 public:
  /// Is called with each valid record, whose body is valid only during the call. If it throws
  /// `damaged`, the scanner reports that record as damage and carries on.
  using OnRecord = std::function<void(const Record&)>;

  /// `owner` must be what the records were encoded with. `file` is used only in messages. The first
  /// bytes must be those at `offset`, which is 0 or an earlier scan's `valid_end`.
  JournalScanner(Path file, std::string_view owner, OnRecord on_record, std::uint64_t offset = 0);

  /// Scans the next bytes of the file. Throws `newer_format`.
  void feed(std::string_view bytes);
  /// Scans what is left at the end of the file, and returns a message for each damaged range, up to
  /// `damage_reports_max`. Call it once.
  std::vector<std::string> finish();
  /// The offset after the last valid record that this scanner found, or 0.
  [[nodiscard]] std::uint64_t valid_end() const { return valid_end_; }

 private:
  /// Returns how many bytes were consumed. Unless `at_end` is set, it stops at an incomplete
  /// record.
  std::size_t scan(std::string_view bytes, bool at_end);
  std::size_t scan_header(std::string_view bytes);
  void accept(const ParsedRecord& parsed, std::uint64_t offset);
  void report_damage(std::uint64_t first, std::uint64_t end);

  /// Invalid bytes that no valid record has followed yet.
  struct BadRange {
    std::uint64_t first = 0;
    /// Where the record at `first` would end if it were merely unfinished.
    std::uint64_t claimed_end = 0;
  };

  Path file_;
  std::uint64_t seed_;
  OnRecord on_record_;
  /// The bytes that are not yet consumed. They start at `pending_offset_` in the file.
  std::string pending_;
  std::uint64_t pending_offset_;
  std::uint64_t valid_end_ = 0;
  /// The offset after the last byte that is not zero.
  std::uint64_t nonzero_end_ = 0;
  bool past_header_;
  std::optional<BadRange> bad_;
  std::vector<std::string> damage_;
};

/// Scans a whole file, and returns its damage as `JournalScanner::finish` does.
std::vector<std::string> scan_journal(const Path& file, std::string_view owner,
                                      JournalScanner::OnRecord on_record);

}  // namespace waypost::store
