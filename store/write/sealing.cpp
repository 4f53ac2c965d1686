#include "store/write/sealing.hpp"

#include <algorithm>
#include <functional>

#include <waypost/error.hpp>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/database_reader.hpp"
#include "store/format/database_writer.hpp"
#include "store/format/file_names.hpp"
#include "store/format/journal_scanner.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {
namespace {

/// Joins segments without decoding their columns, and leaves out what an earlier one held.
class Merger {
 public:
  void add(const Segment& input) {
    for (const Event& event : input.events) add_event(input, event);
    for (const EventBlock& block : input.blocks) {
      for (Event& event : unpack_events(block, block.bytes)) add_event(input, std::move(event));
    }
    for (Frame frame : input.frames) {
      // Frames that merely overlap both stay: readers count each record once.
      if (numbers_of(merged_.coverage, frame.attempt).contains(frame.record_range)) continue;
      const std::int64_t from = std::exchange(frame.first_blob, std::ssize(merged_.blobs) + 1);
      for (std::size_t column = 0; column < frame.column_count(); ++column) {
        merged_.add_blob(input.blob(from + static_cast<std::int64_t>(column)));
      }
      merged_.frames.push_back(std::move(frame));
    }
    for (const auto& [attempt, numbers] : input.coverage) merged_.coverage[attempt].add(numbers);
  }

  /// Call it once, after the last `add`.
  Segment take() {
    packer_.flush(merged_);
    return std::move(merged_);
  }

 private:
  void add_event(const Segment& input, Event event) {
    if (numbers_of(merged_.coverage, event.attempt).contains(event.number)) return;
    if (event.blob != 0) event.data = input.blob(std::exchange(event.blob, 0));
    packer_.add(merged_, std::move(event));
  }

  Segment merged_;
  EventPacker packer_;
};

}  // namespace

void seal_journal(const Path& journal, const RangeSet& expected) {
  const std::string attempt(owner_of(journal.filename().native()));
  SegmentBuilder builder(attempt);
  auto database = std::make_unique<DatabaseWriter>();
  RangeSet missing = expected;
  std::size_t bytes = 0;
  const auto publish_part = [&] {
    const Segment part = builder.take();
    if (part.coverage.empty()) return;
    database->publish(part, journal.parent_path(), attempt);
    missing.remove(part.coverage.at(attempt));
    database = std::make_unique<DatabaseWriter>();
    bytes = 0;
  };
  const auto damage = scan_journal(journal, attempt, [&](const Record& record) {
    // A busy writer's journal grows a little past the limit before it is replaced.
    if (bytes > journal_bytes_max + (journal_bytes_max / 4)) publish_part();
    builder.add(record);
    database->take_blobs(builder.blobs());
    bytes += record.body.size();
  });
  if (!damage.empty()) throw Error(ErrorKind::damaged, damage.front());
  publish_part();
  if (!missing.empty()) {
    throw Error(ErrorKind::damaged,
                concat(journal, " has lost ", pluralize(missing.count(), "record"),
                       " that were written to it"));
  }
  remove_tree(journal);
}

void merge_databases(const Path& folder, std::span<const std::string> names) {
  std::vector<std::pair<std::uint64_t, std::string>> files;
  std::uint64_t highest_attempt = 0;
  for (const std::string& name : names) {
    files.emplace_back(record_count(DatabaseReader(folder / name).read_index().coverage), name);
    highest_attempt = std::max(highest_attempt, leading_number(name));
  }
  // The largest go first, so that a copy which was made in mid-run adds nothing.
  std::ranges::sort(files, std::greater());
  Merger merger;
  for (const auto& [records, name] : files) merger.add(DatabaseReader(folder / name).read_whole());
  const Segment merged = merger.take();
  // The name keeps the highest attempt number, from which the next attempt takes its own.
  const std::string owner = concat(zero_padded(highest_attempt, 6), "-merged");
  files.emplace_back(record_count(merged.coverage),
                     DatabaseWriter().publish(merged, folder, owner));
  // Files with as many records as the merged one hold the same records. All merges agree on which
  // of those stays, so two of them cannot drop each other's result.
  const std::string kept = std::ranges::max(files).second;
  for (const auto& [records, name] : files) {
    if (name != kept) remove_tree(folder / name);
  }
}

}  // namespace waypost::store
