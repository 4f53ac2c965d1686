#include "trainer/text/records.hpp"

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {
namespace {

constexpr std::size_t example_bytes_max = 64 * store::mebibyte;

}  // namespace

void refuse_line(const Path& file, std::size_t line, const std::string& fault) {
  throw Error(ErrorKind::invalid, concat(file, ":", line, ": ", fault));
}

RecordSplitter::RecordSplitter(Path file, OnRecord on_record)
    : file_(std::move(file)), on_record_(std::move(on_record)) {}

void RecordSplitter::add(std::string_view text) {
  for (const char character : text) {
    if (record_.empty()) record_line_ = line_;
    if (take(character)) {
      end_record();
    } else if (!record_.empty() || !is_whitespace(character)) {
      record_ += character;
    }
    if (character == '\n') ++line_;
  }
  if (record_.size() <= example_bytes_max) return;
  refuse_line(file_, record_line_,
              "the example is longer than the limit of " + store::format_bytes(example_bytes_max));
}

bool RecordSplitter::take(char character) {
  if (place_ == Place::lines) return character == '\n';
  if (place_ == Place::array) return take_in_array(character);
  if (is_whitespace(character)) return true;
  if (place_ == Place::after_array)
    refuse_line(file_, line_, "there is more after the list; write one list, or an object a line");
  place_ = character == '[' ? Place::array : Place::lines;
  return place_ == Place::array;
}

bool RecordSplitter::take_in_array(char character) {
  if (std::exchange(is_escaped_, false)) return false;
  if (character == '"') is_in_string_ = !is_in_string_;
  if (is_in_string_) {
    is_escaped_ = character == '\\';
    return false;
  }
  if (depth_ == 0 && character == ']') place_ = Place::after_array;
  if (depth_ == 0 && (character == ']' || character == ',')) return true;
  if (character == '{' || character == '[') ++depth_;
  if (depth_ > 0 && (character == '}' || character == ']')) --depth_;
  return false;
}

void RecordSplitter::end_record() {
  if (!store::trim(record_).empty()) on_record_(record_, record_line_);
  record_.clear();
}

void RecordSplitter::finish() {
  end_record();
  if (place_ == Place::array)
    refuse_line(file_, line_, "the list has no end, so the file is cut short; copy it again");
}

}  // namespace waypost::trainer
