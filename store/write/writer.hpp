#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include <waypost/types.hpp>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/format/event_kind.hpp"

namespace waypost::store {

struct WriterOptions {
  /// Whether the logging call writes its record itself, so that it survives SIGKILL on return.
  /// Otherwise the call only queues, and a stalled server cannot stall it.
  bool writes_directly = true;
  /// Off in a forked child, where SQLite's locks may be held by a thread that is not there.
  bool seals = true;
  std::size_t journal_bytes = journal_bytes_max;
  std::size_t queue_bytes = queue_bytes_max;
  std::chrono::milliseconds heartbeat = heartbeat_interval;
  /// Told when an outage begins and ends, and of the first drop. Called from any thread.
  std::function<void(const std::string&)> warn = [](const std::string&) {};
};

/// Appends one attempt's records to its journals. Any thread may call it.
///
/// A failing or stalled disk is never the caller's problem: records wait in a bounded queue and
/// are written when it heals. When that queue is full, a call waits for a disk that is making
/// progress, and otherwise drops its record, which is counted, recorded and reported by `flush`.
class Writer {
 public:
  /// Writes the start event before it returns, or throws.
  Writer(const Path& folder, const std::string& attempt, std::string_view start_json,
         WriterOptions options);
  /// Without `close`, it stops as a killed process would: no end record and no seal.
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  /// These throw `invalid` past a limit or after `close`, and return false for a dropped record.
  bool add_points(std::span<const Metric> metrics, const Position& position);
  bool add_event(EventKind kind, std::string_view json, std::string_view data = {});
  /// For the small events that give the others their meaning. They are never dropped.
  void add_control_event(EventKind kind, std::string_view json);

  /// Returns once every accepted record would survive a power cut, or throws `io`.
  void sync(std::chrono::milliseconds timeout);
  /// Like `sync`, but also throws if any record of this attempt was ever dropped or lost.
  void flush(std::chrono::milliseconds timeout);
  /// Adds the end event, seals, and stops. It keeps trying a failing disk until `timeout`, and
  /// then throws as `flush` does.
  void close(std::string_view end_json, std::chrono::milliseconds timeout);

 private:
  class Engine;
  /// Shared with its thread, which may be stuck in a dead server for longer than we can wait.
  std::shared_ptr<Engine> engine_;
};

}  // namespace waypost::store
