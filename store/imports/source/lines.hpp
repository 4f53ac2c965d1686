// How the importers of text formats read a log: its head, to recognize the format, and then all its
// lines. The decoding is in store/base/text_reader.hpp. This file adds the limits of an import.
#pragma once

#include <functional>
#include <string_view>

#include "store/base/text_reader.hpp"

namespace waypost::store::imports {

/// Calls `use` with each line. Throws `invalid` for a line that is not text or has more than 4 MiB,
/// and `Interrupted` after Ctrl-C.
void for_each_line(const Path& file, const std::function<void(const TextLine&)>& use);

/// Returns the first 256 KiB of the text, with `\n` for line ends. It may end inside a character.
/// Throws `invalid` if that part is not text.
std::string head_of(const Path& file);

/// Calls `use` with each line of a head.
void for_each_line_in(std::string_view text, const std::function<void(const TextLine&)>& use);

}  // namespace waypost::store::imports
