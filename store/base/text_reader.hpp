#pragma once

#include <functional>
#include <string>

#include "store/base/files.hpp"

namespace waypost::store {

/// A file that a user saved, as UTF-8 with `\n` for line ends and no byte-order mark. It may be
/// UTF-8 or UTF-16, with any line ends. Throws `invalid` for anything else, or past `bytes_max`.
std::string read_text_file(const Path& file, std::size_t bytes_max);

/// The same for a file of any size, in pieces that hold whole characters.
void for_each_text_block(const Path& file, const std::function<void(std::string_view)>& on_block);

}  // namespace waypost::store
