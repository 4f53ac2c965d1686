#include "tools/ui/http.hpp"

#include <cctype>
#include <charconv>

#include "store/base/hash.hpp"

namespace waypost::ui {
namespace {

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (std::size_t index = 0; index < text.size(); ++index) {
    const std::string_view digits = text.substr(index + 1, 2);
    unsigned char byte = 0;
    if (text[index] == '%' && digits.size() == 2 &&
        std::from_chars(digits.data(), digits.data() + 2, byte, 16).ptr == digits.data() + 2) {
      decoded += static_cast<char>(byte);
      index += 2;
    } else {
      decoded += text[index] == '+' ? ' ' : text[index];
    }
  }
  return decoded;
}

}  // namespace

std::optional<std::string> Request::parameter(std::string_view name) const {
  std::string_view rest = target;
  for (std::size_t mark = rest.find('?'); mark != std::string_view::npos; mark = rest.find('&')) {
    rest.remove_prefix(mark + 1);
    if (rest.starts_with(name) && rest.substr(name.size()).starts_with('='))
      return percent_decoded(rest.substr(0, rest.find('&')).substr(name.size() + 1));
  }
  return std::nullopt;
}

std::string Request::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char& letter : text) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool is_plain =
        byte < 0x80 && (std::isalnum(byte) != 0 ||
                        std::string_view("-._~").find(letter) != std::string_view::npos);
    encoded += is_plain ? std::string(1, letter) : "%" + store::to_hex({&letter, 1});
  }
  return encoded;
}

}  // namespace waypost::ui
