#pragma once

#include <string>
#include <string_view>
#include <vector>

// Results go to stdout, and all else to stderr.
namespace waypost::cli {

/// These throw `io` if stdout fails, unless it is a pipe whose reader has had enough.
void print(std::string_view bytes);
void flush_output();
/// Control characters are escaped.
void print_line(std::string_view line);

/// One line on stderr, with control characters escaped.
void complain(std::string_view line) noexcept;

using Row = std::vector<std::string>;

/// Lines up the columns. Control characters are escaped.
void print_table(const std::vector<Row>& rows);

}  // namespace waypost::cli
