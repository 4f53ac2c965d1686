// Stdin as a source for a `store::TextReader`, for `waypost log -` and `waypost login`. Bytes are
// passed on as they arrive, and a signal can end the input, so that a command ends its run in
// order.
#pragma once

#include <cstddef>

namespace waypost::cli {

/// Waits for some bytes, stores up to `count` of them, and returns how many. Returns 0 at the end
/// of the input, and once `was_input_interrupted`. Throws `io`.
std::size_t read_stdin(char* into, std::size_t count);

/// From this call on, SIGINT and SIGTERM end the input, and do not end the process.
void end_input_on_signal();

/// Whether one of those signals has come.
bool was_input_interrupted();

}  // namespace waypost::cli
