#include "store/imports/source/lines.hpp"

#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {

void for_each_line(const Path& file, const std::function<void(const TextLine&)>& use) {
  for (TextReader reader(file); const auto line = reader.next_line(record_bytes_max);) {
    if (line->is_cut) {
      throw Error(ErrorKind::invalid,
                  concat(file, ":", line->number, ": the line is longer than the limit of 4 MiB"));
    }
    throw_if_interrupted();
    use(*line);
  }
}

void for_each_line_in(std::string_view text, const std::function<void(const TextLine&)>& use) {
  for (TextReader reader("", text); const auto line = reader.next_unchecked_line();) use(*line);
}

std::string head_of(const Path& file) {
  constexpr std::size_t head_bytes = 256 * kibibyte;
  std::string head;
  for (TextReader reader(file); const auto line = reader.next_line(head_bytes);) {
    head.append(line->text).append(line->has_end ? "\n" : "");
    if (head.size() >= head_bytes) break;
  }
  return head.substr(0, head_bytes);
}

}  // namespace waypost::store::imports
