// All printing by the `waypost` command. Results go to stdout, and everything else to stderr. When
// the reader of a pipe exits, as `head` does, further output is dropped and the command goes on.
#pragma once

#include <string>
#include <string_view>

namespace waypost::cli {

/// Writes the bytes to stdout unchanged. `print`, `flush_output` and `print_line` throw `io` if
/// stdout fails for any reason but a closed pipe.
void print(std::string_view bytes);
void flush_output();
/// Writes one line to stdout, with control characters escaped.
void print_line(std::string_view line);

/// Writes `waypost: ` and the line to stderr, with control characters escaped. Warnings use it too.
void print_error(std::string_view line) noexcept;

/// Whether a write has found stdout's pipe closed, so that a command which only prints can stop.
bool is_output_closed();
/// Flushes stdout and waits half a second, between two polls of a store. Returns false as soon as
/// stdout's pipe is closed.
bool wait_unless_output_closed();

}  // namespace waypost::cli
