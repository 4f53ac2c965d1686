#include "store/base/text_reader.hpp"

#include <algorithm>

#include "store/base/text.hpp"

namespace waypost::store {
namespace {

/// Takes a file's bytes in pieces, of which the first has at least three or is the last.
class TextDecoder {
 public:
  explicit TextDecoder(const Path& file) : file_(&file) {}

  std::string decode(std::string_view bytes, bool is_last) {
    if (std::exchange(is_at_start_, false)) {
      for (const std::string_view mark : {"\xFF\xFE", "\xFE\xFF", "\xEF\xBB\xBF"}) {
        if (bytes.starts_with(mark)) mark_ = mark;
      }
      bytes.remove_prefix(mark_.size());
    }
    pending_ += bytes;
    const std::size_t whole = pending_.size() - (is_last ? 0 : bytes_to_hold_back());
    std::string text = pending_.substr(0, whole);
    pending_.erase(0, whole);
    if (is_utf16()) text = decode_text_file(concat(mark_, text));
    unify_line_ends(text);
    check(text);
    return text;
  }

 private:
  [[nodiscard]] bool is_utf16() const { return mark_.size() == 2; }

  /// Those of a last character that may go on in the next piece.
  [[nodiscard]] std::size_t bytes_to_hold_back() const {
    const auto from_end = [this](std::size_t count) {
      return count > pending_.size() ? 0U
                                     : static_cast<unsigned char>(
                                           *(pending_.end() - static_cast<std::ptrdiff_t>(count)));
    };
    if (is_utf16()) {
      const std::size_t odd = pending_.size() % 2;
      const bool is_high_surrogate = (from_end(odd + (mark_[0] == '\xFF' ? 1 : 2)) & 0xFCU) == 0xD8;
      return std::min(pending_.size(), odd + (is_high_surrogate ? 2 : 0));
    }
    for (std::size_t count = 1; count <= 3 && from_end(count) >= 0x80; ++count) {
      if (from_end(count) >= 0xC0) return count;
    }
    return 0;
  }

  void unify_line_ends(std::string& text) {
    std::size_t kept = 0;
    for (const char letter : text) {
      if (letter != '\n' || previous_ != '\r') text[kept++] = letter == '\r' ? '\n' : letter;
      previous_ = letter;
    }
    text.resize(kept);
  }

  void check(std::string_view rest) {
    while (!rest.empty()) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      if (!is_utf8(line) || line.find('\0') != std::string_view::npos) {
        throw Error(ErrorKind::invalid,
                    concat(*file_, ":", line_,
                           ": this is not UTF-8 text; save the file as plain text in UTF-8"));
      }
      if (line.size() < rest.size()) ++line_;
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    }
  }

  const Path* file_;
  bool is_at_start_ = true;
  std::string_view mark_;
  std::string pending_;
  char previous_ = '\0';
  std::size_t line_ = 1;
};

}  // namespace

std::string read_text_file(const Path& file, std::size_t bytes_max) {
  return TextDecoder(file).decode(read_file(file, bytes_max), /*is_last=*/true);
}

void for_each_text_block(const Path& file, const std::function<void(std::string_view)>& on_block) {
  TextDecoder decoder(file);
  for_each_block(file, [&](std::string_view bytes) { on_block(decoder.decode(bytes, false)); });
  on_block(decoder.decode({}, /*is_last=*/true));
}

}  // namespace waypost::store
