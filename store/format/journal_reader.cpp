#include "store/format/journal_reader.hpp"

#include <algorithm>

#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"

namespace waypost::store {

JournalReader::JournalReader(Path file, Values values)
    : file_(std::move(file)),
      attempt_(owner_of(file_.filename().native())),
      values_(values),
      builder_(attempt_, values) {}

void JournalReader::read_into(Segment& segment) {
  constexpr std::uint64_t last_bytes_max = 256;
  const File input = File::open_to_read(file_);
  // A network filesystem may show a hole where bytes arrive later, so damage is read again.
  if (!segment.damage.empty() ||
      (end_ > 0 && input.read_at(end_ - last_bytes_.size(), last_bytes_.size()) != last_bytes_)) {
    *this = JournalReader(file_, values_);
    segment = {};
    input.seek(0);
  }
  bool has_grown = false;
  const auto add = [&](const Record& record) {
    if (!std::exchange(has_grown, true)) builder_.take_back(std::move(segment));
    builder_.add(record);
  };
  JournalScanner scanner(file_, attempt_, add, end_);
  input.for_each_block([&](std::string_view block) { scanner.feed(block); });
  std::vector<std::string> damage = scanner.finish();
  if (has_grown) {
    segment = builder_.lend();
    end_ = scanner.valid_end();
    last_bytes_ =
        input.read_at(end_ - std::min(end_, last_bytes_max), std::min(end_, last_bytes_max));
  }
  segment.damage = std::move(damage);
}

}  // namespace waypost::store
