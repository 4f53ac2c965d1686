#include "store/imports/source/lines.hpp"

#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/imports/source/source_log.hpp"

namespace waypost::store::imports {
namespace {

/// Returns what follows the last line end.
std::string_view give_lines(std::string_view text, std::uint64_t& number,
                            const std::function<void(const TextLine&)>& use) {
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos;) {
    use({text.substr(0, end), ++number});
    text.remove_prefix(end + 1);
  }
  return text;
}

}  // namespace

void for_each_line(const Path& file, const std::function<void(const TextLine&)>& use) {
  std::string pending;
  std::uint64_t number = 0;
  for_each_text_block(file, [&](std::string_view block) {
    if (pending.size() + std::min(block.find('\n'), block.size()) > record_bytes_max) {
      throw Error(ErrorKind::invalid,
                  concat(file, ":", number + 1, ": the line is longer than the limit of 4 MiB"));
    }
    throw_if_interrupted();
    pending += block;
    pending.erase(0, pending.size() - give_lines(pending, number, use).size());
  });
  if (!pending.empty()) use({pending, number + 1, false});
}

void for_each_line_in(std::string_view text, const std::function<void(const TextLine&)>& use) {
  std::uint64_t number = 0;
  const std::string_view rest = give_lines(text, number, use);
  if (!rest.empty()) use({rest, number + 1, false});
}

std::string head_of(const Path& file) {
  constexpr std::size_t head_bytes = 256 * kibibyte;
  std::string head;
  try {
    for_each_text_block(file, [&](std::string_view block) {
      head += block;
      if (head.size() >= head_bytes) throw StopReplay();
    });
  } catch (const StopReplay&) {
    head.resize(head_bytes);
  }
  return head;
}

}  // namespace waypost::store::imports
