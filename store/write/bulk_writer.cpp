#include "store/write/bulk_writer.hpp"

#include "store/base/limits.hpp"
#include "store/format/database_writer.hpp"

namespace waypost::store {

BulkWriter::BulkWriter(Path folder, std::string attempt, const AttemptStart& start,
                       std::int64_t start_ms)
    : folder_(std::move(folder)),
      attempt_(std::move(attempt)),
      encoder_(attempt_),
      builder_(attempt_) {
  append(encoder_.event(1, start_ms, name_of(EventKind::start), encode_start(start), {}));
}

void BulkWriter::append(std::string_view record) {
  builder_.add(view_of_record(record));
  ++records_;
  unsealed_bytes_ += record.size();
  if (unsealed_bytes_ > journal_bytes_max) seal();
}

void BulkWriter::seal() {
  const Segment segment = builder_.take();
  if (!segment.coverage.empty()) DatabaseWriter().publish(segment, folder_, attempt_);
  unsealed_bytes_ = 0;
}

void BulkWriter::add_number(std::int64_t time_ms, std::string_view name, double value,
                            const Position& position) {
  const Metric metric(name, value);
  add_numbers(time_ms, {&metric, 1}, position);
}

void BulkWriter::add_numbers(std::int64_t time_ms, std::span<const Metric> metrics,
                             const Position& position) {
  append(encoder_.points(records_ + 1, time_ms, metrics, position));
}

void BulkWriter::add_event(std::int64_t time_ms, EventKind kind, const Json& body,
                           std::string_view data) {
  append(encoder_.event(records_ + 1, time_ms, name_of(kind), dump(body), data));
}

void BulkWriter::end(std::int64_t time_ms, State state, std::string_view error) {
  add(time_ms, EndEvent{state, std::string(error)});
  seal();
}

}  // namespace waypost::store
