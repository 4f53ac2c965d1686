#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/format/record.hpp"

namespace waypost::store {

/// The bytes that a journal starts with.
std::string journal_header();

/// Finds the valid records in a journal's bytes, which it takes in pieces of any size. It skips
/// damage and carries on. An unfinished or zero-filled tail is no damage: it means "not yet".
class JournalScanner {
 public:
  /// `on_record` may throw `damaged` for a body that it cannot use.
  using OnRecord = std::function<void(const Record&)>;

  /// `file` is for messages.
  JournalScanner(Path file, std::string_view owner, OnRecord on_record);

  /// Throws `newer_format`.
  void feed(std::string_view bytes);
  /// Returns a sentence for each damaged stretch.
  std::vector<std::string> finish();

 private:
  /// Returns how many bytes it is done with.
  std::size_t scan(std::string_view bytes, bool at_end);
  std::size_t scan_header(std::string_view bytes);
  void accept(const ParsedRecord& parsed, std::uint64_t offset);
  void report_damage(std::uint64_t first, std::uint64_t end);

  struct BadStretch {
    std::uint64_t first = 0;
    /// Where the record at `first` would end, were it merely unfinished.
    std::uint64_t claimed_end = 0;
  };

  Path file_;
  std::uint64_t seed_;
  OnRecord on_record_;
  std::string pending_;
  std::uint64_t pending_offset_ = 0;
  std::uint64_t nonzero_end_ = 0;
  bool past_header_ = false;
  std::optional<BadStretch> bad_;
  std::vector<std::string> damage_;
};

/// Scans a whole file, and returns its damage.
std::vector<std::string> scan_journal(const Path& file, std::string_view owner,
                                      JournalScanner::OnRecord on_record);

}  // namespace waypost::store
