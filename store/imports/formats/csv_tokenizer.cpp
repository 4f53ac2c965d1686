#include "store/imports/formats/csv_tokenizer.hpp"

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/imports/source/cell_parsing.hpp"

namespace waypost::store::imports {

bool CsvTokenizer::feed(std::string_view line) {
  if (is_in_quotes_) {
    text_ += '\n';
  } else {
    text_.clear();
    ends_.clear();
  }
  if (text_.size() > record_bytes_max)
    throw Error(ErrorKind::invalid, "a quote is not closed within 4 MiB; close or remove it");
  bool is_at_start = !is_in_quotes_;
  for (std::size_t index = 0; index < line.size(); ++index) {
    const char character = line[index];
    if (is_in_quotes_ && character == '"') {
      is_in_quotes_ = line.substr(index).starts_with("\"\"");
      if (is_in_quotes_) text_ += line[++index];
    } else if (!is_in_quotes_ && character == delimiter_) {
      ends_.push_back(text_.size());
      is_at_start = true;
    } else if (is_at_start && character == '"') {
      is_in_quotes_ = true;
      is_at_start = false;
    } else {
      text_ += character;
      is_at_start = is_at_start && character == ' ';
    }
  }
  if (!is_in_quotes_) close_row();
  return !is_in_quotes_;
}

void CsvTokenizer::close_row() {
  ends_.push_back(text_.size());
  cells_.clear();
  std::size_t start = 0;
  for (const std::size_t end : ends_) {
    cells_.push_back(strip_whitespace(std::string_view(text_).substr(start, end - start)));
    start = end;
  }
  while (!cells_.empty() && cells_.back().empty()) cells_.pop_back();
}

}  // namespace waypost::store::imports
