// The way by which a live run's records reach the disk. A `Writer` numbers each record and appends
// it to the attempt's journal. Its thread syncs once a second, starts a new journal when one is
// full, and retries while the disk fails. writer.cpp opens with the states that it goes through.
//
// rotating_journal.hpp manages the journal files, and sealing.hpp turns them into databases. To
// write an attempt that took place elsewhere, such as an imported log, use bulk_writer.hpp.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/format/events.hpp"

namespace waypost::store {

struct WriterOptions {
  /// Whether the logging call writes its record itself, so that it survives SIGKILL on return.
  /// Otherwise the call only queues, and a stalled file server cannot stall it.
  bool writes_directly = true;
  /// Whether journals are sealed into databases. A forked child turns this off, because SQLite's
  /// locks may be held by a thread that the child does not have.
  bool seals = true;
  /// The size at which a journal is replaced by the next one.
  std::size_t journal_bytes = journal_bytes_max;
  /// How many bytes of records may wait in memory.
  std::size_t queue_bytes = queue_bytes_max;
  /// How long the writer may be quiet before it records a heartbeat.
  std::chrono::milliseconds heartbeat = heartbeat_interval;
  /// Is called when an outage begins, when it ends, and at the first drop. It may be called from
  /// any thread, without the writer's lock. It must not throw.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// Appends one attempt's records to its journals. Any thread may call it. A forked child must
/// neither use nor destroy its parent's writer, whose thread it lacks.
///
/// A failing or stalled disk never makes a logging call fail: records wait in a bounded queue, and
/// are written when the disk recovers. When that queue is full, a call waits for a disk that is
/// making progress, and otherwise drops its record. Drops are counted, recorded in a `dropped`
/// event, and reported by `flush`.
class Writer {
 public:
  /// Creates the first journal in `folder` and writes the start event, or throws.
  Writer(const Path& folder, const std::string& attempt, std::string_view start_json,
         WriterOptions options);
  /// Without `close`, the writer stops as a killed process would: no end record and no seal.
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// Appends one record with all of `metrics`. Returns false if the record was dropped. Throws
  /// `invalid` for a name or a size past the limits, and after `close`.
  bool add_points(std::span<const Metric> metrics, const Position& position);
  /// Appends an event of events.hpp, with the same results as `add_points`. A control event (see
  /// `is_control_event`) neither waits for room nor is dropped.
  template <typename Body>
  bool add(const Body& body, std::string_view data = {}) {
    return add_event(Body::kind, dump(body.encode()), data);
  }
  /// Like `add`, for a body that is already JSON text.
  bool add_event(EventKind kind, std::string_view json, std::string_view data = {});

  /// Returns once every accepted record would survive a power cut. Throws `io` if the disk fails
  /// or `timeout` passes first. The writer then keeps the records, and keeps trying.
  void sync(std::chrono::milliseconds timeout);
  /// Like `sync`, but also throws if any record of this attempt was ever dropped or lost.
  void flush(std::chrono::milliseconds timeout);
  /// Adds the end event, seals the journals, and stops the thread. It waits for a failing disk
  /// until `timeout`, and then throws as `flush` does. A second call adds nothing, and waits again.
  void close(std::string_view end_json, std::chrono::milliseconds timeout);

 private:
  class Engine;
  /// The thread shares the engine, because it may be stuck on a dead file server for longer than
  /// the destructor can wait.
  std::shared_ptr<Engine> engine_;
};

}  // namespace waypost::store
