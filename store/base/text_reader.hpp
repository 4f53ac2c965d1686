// The one place where a user's bytes become text. Imports, settings, the trainer's data, stdin and
// the files that are masked all pass through here, and come out as UTF-8.
//
// RapidJSON's `AutoUTFInputStream` chooses the encoding from the first four bytes, and drops a
// byte-order mark. It takes UTF-8, UTF-16 and UTF-32. No other code looks for a mark or guesses an
// encoding: anything else, such as Latin-1, is not text, and the user is asked to save it again.
// NUL is not text either. A line ends at LF, CR or CR LF.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "store/base/files.hpp"

namespace waypost::store {

/// The fault and the cure for a line that is not text.
inline constexpr std::string_view not_text_message =
    "this is not UTF-8 text; save the file as plain text in UTF-8";

/// One line, or one piece of a line that is longer than the caller allows.
struct TextLine {
  /// The text has no line end. It is valid until the reader is called again.
  std::string_view text;
  /// Lines count from 1. All pieces of a line have the same number.
  std::uint64_t number = 0;
  /// False for a piece that is cut, and for a last line that its writer may not have finished.
  bool has_end = true;
  /// The line has reached the caller's limit, and the next call returns more of it.
  bool is_cut = false;
  /// False if a part could not be decoded. That part then stands in `text` as invalid UTF-8 or NUL,
  /// and from a source that was read as UTF-8, the line has exactly its original bytes.
  bool is_text = true;
};

/// Reads lines from a file, from memory or from a stream, in constant memory if the caller limits
/// their length. It returns a line as soon as its end has arrived, and does not wait for the next.
/// One thread at a time may use it. Errors of the source pass through, and end the input.
class TextReader {
 public:
  /// Stores up to `count` bytes and returns how many, which is 0 only at the end. It may block.
  using ByteSource = std::function<std::size_t(char* into, std::size_t count)>;

  /// `name` stands in messages. The constructor reads the first bytes, so it may block or throw.
  TextReader(std::string name, ByteSource source);
  /// `bytes` must outlive the reader.
  TextReader(std::string name, std::string_view bytes);
  explicit TextReader(const Path& file);
  ~TextReader();

  /// Returns nothing at the end. A line of more than `bytes_max` comes in pieces, each cut at the
  /// first end of a character from that limit on. Throws `invalid`, naming the file, the line and
  /// the cure, for a line that is not text.
  std::optional<TextLine> next_line(std::size_t bytes_max = std::string::npos);
  /// Like `next_line`, but also returns a line that is not text. The caller must test `is_text`.
  std::optional<TextLine> next_unchecked_line(std::size_t bytes_max = std::string::npos);

 private:
  class Decoder;
  friend std::string decode_text_file(std::string_view bytes);

  std::string name_;
  std::unique_ptr<Decoder> decoder_;
  std::string text_;
  /// What the last call returned.
  TextLine line_;
};

/// Returns a file's text with `\n` for each line end. Stored hashes are of this form, so it must
/// not change. Throws `invalid` for a file that is not text, or has more than `bytes_max`.
std::string read_text_file(const Path& file, std::size_t bytes_max);

/// Decodes a whole file as a `TextReader` does, but keeps its line ends as they are, and does not
/// throw. What is not text stays invalid UTF-8 or NUL, so UTF-8 with stray bytes keeps those bytes.
std::string decode_text_file(std::string_view bytes);

}  // namespace waypost::store
