#include "store/imports/formats/tensorboard_records.hpp"

#include <bit>

#include <boost/crc.hpp>

#include "store/base/bytes.hpp"
#include "store/base/interruption.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

constexpr std::size_t event_footer_bytes = 4;
/// A longer record is a graph or a video, and is skipped without being buffered.
constexpr std::uint64_t event_bytes_max = 16 * mebibyte;

bool matches_masked_crc(std::string_view bytes, const char* stored) {
  boost::crc_optimal<32, 0x1EDC6F41, 0xFFFFFFFF, 0xFFFFFFFF, true, true> castagnoli;
  castagnoli.process_bytes(bytes.data(), bytes.size());
  const auto crc = static_cast<std::uint32_t>(castagnoli.checksum());
  return std::rotr(crc, 15) + 0xA282EAD8U == load<std::uint32_t>(stored);
}

class RecordScanner {
 public:
  RecordScanner(const Path& file, const std::function<void(std::string_view)>& on_record)
      : file_(&file), on_record_(&on_record) {}

  void feed(std::string_view block) {
    throw_if_interrupted();
    pending_ += block;
    std::string_view rest = pending_;
    while (const std::size_t used = scan(rest)) {
      rest.remove_prefix(used);
      offset_ += used;
    }
    pending_.erase(0, pending_.size() - rest.size());
  }

  Diagnostics finish() {
    if (!pending_.empty() || bad_from_ || to_skip_ > 0) {
      diagnostics_.warn(*file_, "its end is incomplete from byte ",
                        bad_from_.value_or(record_from_),
                        ", as when a run is killed or still going");
    }
    if (large_records_ > 0) {
      diagnostics_.warn(*file_, "left out ", pluralize(large_records_, "event"),
                        " of more than 16 MiB");
    }
    return diagnostics_;
  }

 private:
  /// Handles what is at the start of `bytes`. Returns how many bytes it used, or 0 if it needs
  /// more.
  std::size_t scan(std::string_view bytes) {
    if (to_skip_ > 0) {
      const std::size_t skipped = std::min<std::uint64_t>(to_skip_, bytes.size());
      to_skip_ -= skipped;
      return skipped;
    }
    record_from_ = offset_;
    if (bytes.size() < event_header_bytes) return 0;
    if (!starts_event_record(bytes)) return skip_bad_byte();
    const auto length = load<std::uint64_t>(bytes.data());
    if (length > event_bytes_max) {
      ++large_records_;
      to_skip_ = length + event_footer_bytes;
      return event_header_bytes;
    }
    if (bytes.size() < event_header_bytes + length + event_footer_bytes) return 0;
    const std::string_view record = bytes.substr(event_header_bytes, length);
    if (!matches_masked_crc(record, record.data() + length)) return skip_bad_byte();
    if (bad_from_) report(*std::exchange(bad_from_, std::nullopt), "its checksum does not match");
    try {
      (*on_record_)(record);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      report(offset_, error.what());
    }
    return event_header_bytes + length + event_footer_bytes;
  }

  std::size_t skip_bad_byte() {
    if (!bad_from_) bad_from_ = offset_;
    return 1;
  }

  void report(std::uint64_t offset, std::string_view reason) {
    if (diagnostics_.problems.size() == damage_reports_max) return;
    diagnostics_.problems.push_back(concat(*file_, " is damaged at byte ", offset, ", where ",
                                           reason,
                                           "; the rest is read, but copy it again if you can"));
  }

  const Path* file_;
  const std::function<void(std::string_view)>* on_record_;
  std::string pending_;
  std::uint64_t offset_ = 0;
  std::uint64_t record_from_ = 0;
  /// Where the current damage began. It is a torn end unless an intact record follows.
  std::optional<std::uint64_t> bad_from_;
  std::uint64_t to_skip_ = 0;
  std::uint64_t large_records_ = 0;
  Diagnostics diagnostics_;
};

}  // namespace

bool starts_event_record(std::string_view bytes) {
  return bytes.size() >= event_header_bytes &&
         matches_masked_crc(bytes.substr(0, 8), bytes.data() + 8);
}

Diagnostics for_each_event_record(const Path& file,
                                  const std::function<void(std::string_view)>& on_record) {
  RecordScanner scanner(file, on_record);
  for_each_block(file, [&](std::string_view block) { scanner.feed(block); });
  return scanner.finish();
}

}  // namespace waypost::store::imports
