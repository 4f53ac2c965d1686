// Writes an attempt that took place elsewhere: an imported log, a Comet archive or a pull. Unlike
// `Writer`, it takes each record's time from its caller, has no thread and no journal, and writes
// sealed databases directly. Its callers write to a private folder, and merge that into a store
// with store/bundle/merging.hpp.
#pragma once

#include <span>
#include <string>

#include "store/format/attempt.hpp"
#include "store/format/creation_record.hpp"
#include "store/format/events.hpp"
#include "store/format/record.hpp"
#include "store/format/segment_builder.hpp"

namespace waypost::store {

/// The same calls give the same records and files, so importing something twice adds nothing. The
/// `add` calls throw `invalid` past a limit, and then record nothing. They may also seal, and so
/// throw `io`. It is for one thread at a time.
class BulkWriter {
 public:
  /// Records the start event. `folder` must exist before the first database is written.
  BulkWriter(Path folder, std::string attempt, const AttemptStart& start, std::int64_t start_ms);

  [[nodiscard]] const Path& folder() const { return folder_; }
  [[nodiscard]] const std::string& attempt() const { return attempt_; }

  void add_number(std::int64_t time_ms, std::string_view name, double value,
                  const Position& position);
  /// Adds one record with all of `metrics`.
  void add_numbers(std::int64_t time_ms, std::span<const Metric> metrics, const Position& position);
  /// Adds an event of events.hpp.
  template <typename Body>
  void add(std::int64_t time_ms, const Body& body, std::string_view data = {}) {
    add_event(time_ms, Body::kind, body.encode(), data);
  }
  /// Like `add`, for a body that has no struct.
  void add_event(std::int64_t time_ms, EventKind kind, const Json& body,
                 std::string_view data = {});
  /// Adds the end event, and writes what is still in memory. Without this call, that is lost.
  void end(std::int64_t time_ms, State state, std::string_view error = {});

 private:
  void append(std::string_view record);
  void seal();

  Path folder_;
  std::string attempt_;
  RecordEncoder encoder_;
  SegmentBuilder builder_;
  std::uint64_t records_ = 0;
  std::size_t unsealed_bytes_ = 0;
};

}  // namespace waypost::store
