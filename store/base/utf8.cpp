#include "store/base/utf8.hpp"

#include <rapidjson/encodedstream.h>
#include <rapidjson/encodings.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/stringbuffer.h>

#include <algorithm>

namespace waypost::store {
namespace {

/// Returns valid UTF-8 in another encoding, without the zero bytes at its two ends.
template <typename Encoding>
std::string transcoded(std::string_view text) {
  rapidjson::MemoryStream input(text.data(), text.size());
  rapidjson::StringBuffer bytes;
  rapidjson::EncodedOutputStream<Encoding, rapidjson::StringBuffer> output(bytes, false);
  while (input.Tell() < text.size())
    rapidjson::Transcoder<rapidjson::UTF8<>, Encoding>::Transcode(input, output);
  std::string wide(bytes.GetString(), bytes.GetSize());
  wide.erase(wide.find_last_not_of('\0') + 1);
  return wide.erase(0, wide.find_first_not_of('\0'));
}

}  // namespace

std::size_t first_character_bytes(std::string_view text) noexcept {
  rapidjson::MemoryStream input(text.data(), text.size());
  unsigned code_point = 0;
  return rapidjson::UTF8<>::Decode(input, &code_point) ? input.Tell() : 0;
}

bool is_utf8(std::string_view text) noexcept {
  while (!text.empty()) {
    // Logging calls check names with this, and nearly all names are ASCII.
    const std::size_t bytes = (text[0] & 0x80) == 0 ? 1 : first_character_bytes(text);
    if (bytes == 0) return false;
    text.remove_prefix(bytes);
  }
  return true;
}

std::string encode_utf8(unsigned code_point) {
  rapidjson::StringBuffer output;
  rapidjson::UTF8<>::Encode(output, code_point);
  return {output.GetString(), output.GetSize()};
}

std::set<std::string> wide_encodings_of(std::string_view text) {
  if (!is_utf8(text)) return {};
  return {transcoded<rapidjson::UTF16LE<>>(text), transcoded<rapidjson::UTF16BE<>>(text),
          transcoded<rapidjson::UTF32LE<>>(text), transcoded<rapidjson::UTF32BE<>>(text)};
}

std::vector<std::string_view> split_utf8(std::string_view text, std::size_t bytes_max) {
  std::vector<std::string_view> pieces;
  while (!text.empty()) {
    std::size_t end = std::min(bytes_max, text.size());
    // A character has three continuation bytes at most. The bound keeps invalid text moving.
    while (end < text.size() && end + 3 > bytes_max && is_continuation_byte(text[end])) --end;
    pieces.push_back(text.substr(0, end));
    text.remove_prefix(end);
  }
  return pieces;
}

}  // namespace waypost::store
