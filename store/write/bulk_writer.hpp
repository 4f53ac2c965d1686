#pragma once

#include <span>
#include <string>

#include "store/format/attempt.hpp"
#include "store/format/creation_record.hpp"
#include "store/format/event_kind.hpp"
#include "store/format/record.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {

/// Writes an attempt that took place elsewhere, with its own times, straight into sealed databases.
/// The same calls give the same records, so recording something twice adds nothing.
class BulkWriter {
 public:
  BulkWriter(Path folder, std::string attempt, const AttemptStart& start, std::int64_t start_ms);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] const std::string& attempt() const { return attempt_; }

  // These throw `invalid` past a limit, and then record nothing.
  void add_number(std::int64_t time_ms, std::string_view name, double value,
                  const Position& position);
  void add_numbers(std::int64_t time_ms, std::span<const Metric> metrics, const Position& position);
  void add_event(std::int64_t time_ms, EventKind kind, const Json& body,
                 std::string_view data = {});
  /// Nothing is complete before this.
  void end(std::int64_t time_ms, State state, std::string_view error = {});

 private:
  void add(std::string_view record);
  void seal();

  Path folder_;
  std::string attempt_;
  RecordEncoder encoder_;
  SegmentBuilder builder_;
  std::uint64_t records_ = 0;
  std::size_t unsealed_bytes_ = 0;
};

}  // namespace waypost::store
