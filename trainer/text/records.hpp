// Cuts JSON Lines, or one JSON array, into the text of each record, without parsing it or holding
// the file in memory. example_fields.hpp then reads each record.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "store/base/files.hpp"

namespace waypost::trainer {

/// Throws `invalid`, as "FILE:LINE: FAULT".
[[noreturn]] void refuse_line(const Path& file, std::size_t line, const std::string& fault);

/// The text is an array if it starts with `[`. The methods throw `invalid` for a record of more
/// than 64 MiB, and for an array that is cut short or followed by more text.
class RecordSplitter {
 public:
  /// Is called with each record that is not empty, and the number of the line that it starts on.
  using OnRecord = std::function<void(std::string_view record, std::size_t line)>;

  /// `file` only stands in messages.
  RecordSplitter(Path file, OnRecord on_record);

  /// Takes the file's text, in pieces that may end anywhere.
  void add(std::string_view text);
  /// Passes on the last record. Call this once, after the last piece.
  void finish();

 private:
  enum class Place : std::uint8_t { start, lines, array, after_array };

  /// Returns whether the character ends a record, and so is not part of one.
  bool take(char character);
  bool take_in_array(char character);
  void end_record();

  Path file_;
  OnRecord on_record_;
  Place place_ = Place::start;
  std::string record_;
  std::size_t line_ = 1;
  std::size_t record_line_ = 1;
  /// How many brackets are open inside the array's current element.
  std::size_t depth_ = 0;
  bool is_in_string_ = false;
  bool is_escaped_ = false;
};

}  // namespace waypost::trainer
