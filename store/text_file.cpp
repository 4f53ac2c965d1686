#include "store/text_file.hpp"

#include <algorithm>

#include "store/text.hpp"

namespace waypost::store {
namespace {

void unify_line_ends(std::string& text) {
  std::size_t kept = 0;
  char previous = '\0';
  for (const char letter : text) {
    if (letter != '\n' || previous != '\r') text[kept++] = letter == '\r' ? '\n' : letter;
    previous = letter;
  }
  text.resize(kept);
}

}  // namespace

std::string read_text_file(const Path& file, std::size_t bytes_max) {
  std::string text = decode_text_file(read_file(file, bytes_max));
  unify_line_ends(text);
  std::string_view rest = text;
  for (std::size_t number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    if (!is_utf8(line) || line.find('\0') != std::string_view::npos) {
      throw Error(ErrorKind::invalid,
                  concat(file, ":", number,
                         ": this is not UTF-8 text; save the file as plain text in UTF-8"));
    }
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  }
  return text;
}

}  // namespace waypost::store
