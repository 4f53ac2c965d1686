// Tests how bytes become lines of UTF-8, and the small functions on UTF-8 and on lists.
#include "store/base/text_reader.hpp"

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "store/base/text.hpp"

namespace waypost::test {
namespace {

using namespace std::string_literals;

/// Shows each line as `NUMBER:TEXT`, then `!` if it is not text, `$` for its end and `>` for a cut.
std::string lines_shown(store::TextReader& reader, std::size_t bytes_max = std::string::npos) {
  std::string shown;
  while (const auto line = reader.next_unchecked_line(bytes_max)) {
    shown += store::concat(line->number, ":", line->text, line->is_text ? "" : "!",
                           line->has_end ? "$" : "", line->is_cut ? ">" : "");
  }
  return shown;
}

TEST_CASE("bytes become the same lines, whole or one by one", "[unit]") {
  for (const auto& [bytes, lines] : std::vector<std::pair<std::string, std::string>>{
           {"", ""},
           {"a", "1:a"},
           {"one\n\n\ttwo", "1:one$2:$3:\ttwo"},
           {"a\r\nb\rc\n\rd\r", "1:a$2:b$3:c$4:$5:d$"},
           {"\xEF\xBB\xBF", ""},
           {"\xEF\xBB\xBFé\n", "1:é$"},
           {"\xFF\xFE", ""},
           {"\xFF\xFEx\0\r\0\n\0\x3D\xD8\x00\xDE"s, "1:x$2:😀"},
           {"\xFE\xFF\0x\0\n\x4E\x00"s, "1:x$2:一"},
           {"x\0y\0\n\0"s, "1:xy$"},
           {"\xFF\xFE\0\0x\0\0\0"s, "1:x"},
           // A line that is not text keeps its bytes, and costs no other line.
           {"caf\xE9\nnext", "1:caf\xE9!$2:next"},
           {"x\xF0yz w\xC3", "1:x\xF0yz w\xC3!"},
           {"text\0\nnext"s, "1:text\0!$2:next"s},
           {"\xFF\xFE\x3D\xD8\n\0x\0"s, "1:\xFF!$2:x"},
           {"\xFF\xFEx\0y"s, "1:x\xFF!"},
           {"\xFF\xFE\0\0\0\xD8\0\0"s, "1:\xED\xA0\x80!"}}) {
    CAPTURE(store::escape_controls(bytes));
    store::TextReader whole("file", bytes);
    CHECK(lines_shown(whole) == lines);
    store::TextReader slow("file", [&, at = 0UL](char* into, std::size_t) mutable {
      return bytes.copy(into, 1, at++);
    });
    CHECK(lines_shown(slow) == lines);
  }
}

TEST_CASE("a long line comes in pieces of whole characters", "[unit]") {
  store::TextReader reader("file", "abc\nabcdefg\naa😀b");
  CHECK(lines_shown(reader, 3) == "1:abc$2:abc>2:def>2:g$3:aa😀>3:b");
}

TEST_CASE("a line is returned without waiting for the next", "[unit]") {
  for (const std::string& first : {"\n"s, "line\n"s, "line\r"s, "\xFF\xFEx\0\n\0"s}) {
    int reads = 0;
    store::TextReader reader("stdin", [&](char* into, std::size_t count) {
      return ++reads == 1 ? first.copy(into, count) : 0;
    });
    CHECK(reader.next_line()->has_end);
    CHECK(reads == 1);
  }
}

TEST_CASE("a line that is not text is refused with its place and the cure", "[unit]") {
  store::TextReader reader("a.csv", "step\nGr\xF6\xDF\n");
  CHECK(reader.next_line()->text == "step");
  CHECK_THROWS_WITH(reader.next_line(),
                    "a.csv:2: this is not UTF-8 text; save the file as plain text in UTF-8");
}

TEST_CASE("decoding a whole file keeps its line ends and stray bytes", "[unit]") {
  CHECK(store::decode_text_file("\xEF\xBB\xBFx\r\n\xE9\r\ny\n") == "x\r\n\xE9\r\ny\n");
  CHECK(store::decode_text_file("\xFF\xFEx\0\r\0\n\0"s) == "x\r\n");
}

TEST_CASE("UTF-8 is checked strictly", "[unit]") {
  for (const unsigned point : {0U, 0x7FU, 0x80U, 0x7FFU, 0x800U, 0xFFFFU, 0x10000U, 0x10FFFFU})
    CHECK(store::is_utf8(store::encode_utf8(point)));
  CHECK(store::encode_utf8(0x1F600) == "😀");
  for (const char* bad : {"\x80", "\xC3", "\xC3x", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80",
                          "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xFF"})
    CHECK_FALSE(store::is_utf8(bad));
}

TEST_CASE("a list is split into trimmed items that are not empty", "[unit]") {
  using Items = std::vector<std::string_view>;
  CHECK(store::split("").empty());
  CHECK(store::split(" a, b c ,,d,") == Items{"a", "b c", "d"});
  CHECK(store::split("a b,c", ", ") == Items{"a", "b", "c"});
}

}  // namespace
}  // namespace waypost::test
