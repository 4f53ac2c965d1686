#include "store/format/journal_scanner.hpp"

#include <algorithm>

#include "store/base/bytes.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/version.hpp"

namespace waypost::store {
namespace {

constexpr std::string_view magic = "WAYPOSTJ";
constexpr std::size_t header_checksum_at = 12;
constexpr std::size_t header_bytes = 20;

}  // namespace

std::string journal_header(std::uint32_t version) {
  std::string header(magic);
  append(header, version);
  append(header, checksum(header));
  return header;
}

JournalScanner::JournalScanner(Path file, std::string_view owner, OnRecord on_record,
                               std::uint64_t offset)
    : file_(std::move(file)),
      seed_(checksum(owner)),
      on_record_(std::move(on_record)),
      pending_offset_(offset),
      past_header_(offset > 0) {}

void JournalScanner::feed(std::string_view bytes) {
  if (const std::size_t last = bytes.find_last_not_of('\0'); last != std::string_view::npos) {
    nonzero_end_ = pending_offset_ + pending_.size() + last + 1;
  }
  pending_ += bytes;
  const std::size_t done = scan(pending_, false);
  pending_.erase(0, done);
  pending_offset_ += done;
}

std::vector<std::string> JournalScanner::finish() {
  scan(pending_, true);
  // A finished record ends in a byte that is not zero. If the bytes before the claimed end are
  // followed by zeros or by nothing, the record is merely unfinished.
  if (bad_ && nonzero_end_ >= bad_->claimed_end) report_damage(bad_->first, nonzero_end_);
  return std::move(damage_);
}

std::size_t JournalScanner::scan_header(std::string_view bytes) {
  past_header_ = true;
  if (bytes.starts_with(magic) && load<std::uint64_t>(&bytes[header_checksum_at]) ==
                                      checksum(bytes.substr(0, header_checksum_at))) {
    check_format_version(load<std::uint32_t>(&bytes[magic.size()]), file_);
    return header_bytes;
  }
  bad_ = {.first = 0, .claimed_end = header_bytes};
  return 0;
}

std::size_t JournalScanner::scan(std::string_view bytes, bool at_end) {
  std::size_t at = 0;
  if (!past_header_) {
    if (bytes.size() < header_bytes) return 0;
    at = scan_header(bytes);
  }
  while (at < bytes.size()) {
    const ParsedRecord parsed = parse_record(bytes.substr(at), seed_);
    const std::uint64_t offset = pending_offset_ + at;
    if (parsed.outcome == ParsedRecord::Outcome::valid) {
      accept(parsed, offset);
      at += parsed.bytes;
    } else if (parsed.outcome == ParsedRecord::Outcome::incomplete && !at_end) {
      break;
    } else {
      if (!bad_) bad_ = {.first = offset, .claimed_end = offset + parsed.bytes};
      at = std::min(bytes.find(record_first_byte, at + 1), bytes.size());
    }
  }
  return at;
}

void JournalScanner::accept(const ParsedRecord& parsed, std::uint64_t offset) {
  if (bad_) {
    report_damage(bad_->first, offset);
    bad_.reset();
  }
  valid_end_ = offset + parsed.bytes;
  try {
    on_record_(parsed.record);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::damaged) throw;
    report_damage(offset, offset + parsed.bytes);
  }
}

void JournalScanner::report_damage(std::uint64_t first, std::uint64_t end) {
  if (damage_.size() < damage_reports_max) {
    damage_.push_back(concat(file_, " is damaged in bytes ", first, " to ", end - 1));
  }
}

std::vector<std::string> scan_journal(const Path& file, std::string_view owner,
                                      JournalScanner::OnRecord on_record) {
  JournalScanner scanner(file, owner, std::move(on_record));
  for_each_block(file, [&](std::string_view block) { scanner.feed(block); });
  return scanner.finish();
}

}  // namespace waypost::store
