#pragma once

#include <string>
#include <string_view>

// Results go to stdout, and all else to stderr.
namespace waypost::cli {

/// These throw `io` if stdout fails, unless it is a pipe whose reader has had enough.
void print(std::string_view bytes);
void flush_output();
/// Control characters are escaped.
void print_line(std::string_view line);

/// One line on stderr, with control characters escaped.
void print_error(std::string_view line) noexcept;

/// Whether stdout's reader has had enough, so that there is no point in going on.
bool is_output_closed();
/// Flushes, and waits a moment for a store to change. Returns false at once if stdout is closed.
bool pause_while_read();

}  // namespace waypost::cli
