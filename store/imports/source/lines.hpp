#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "store/base/files.hpp"

namespace waypost::store::imports {

struct TextLine {
  /// Without its end.
  std::string_view text;
  /// From 1.
  std::uint64_t number = 0;
  /// False for a last line that its writer may not have finished.
  bool has_end = true;
};

/// Of a text file as `read_text_file` takes it. Throws `invalid` for a line of more than 4 MiB.
void for_each_line(const Path& file, const std::function<void(const TextLine&)>& use);

/// About the first 256 KiB of such a file.
std::string head_of(const Path& file);

/// The same as `for_each_line`, for such a head.
void for_each_line_in(std::string_view text, const std::function<void(const TextLine&)>& use);

}  // namespace waypost::store::imports
