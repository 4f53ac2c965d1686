// Logging calls and one background thread share a `Writer::Engine`. Three states say what they do.
//
// `WritePath` is where a logging call puts its record:
//
//     direct ---- an append or a batch fails ----> recovering
//     direct <--- a sync succeeds and the queue is written out --- recovering
//     queued      never changes; the writer has it if `writes_directly` is off
//
// `Phase` is how far the attempt has come:
//
//     open --- `close` adds the end event ---> closing --- all is sealed or synced ---> finished
//
// `ThreadState` is how the thread ends:
//
//     running --- the phase is `finished` -------------------------> stopped
//     running --- `~Writer` ---> abandoned --- its batch is over ---> stopped
//
// The thread repeats `take_batch` under the lock, `write_batch` without it, and `commit_batch`
// under it. It runs on the direct path too, where its batches are empty and only sync.

#include "store/write/writer.hpp"

#include "store/base/check.hpp"
#include "store/base/clock.hpp"
#include "store/base/mutex.hpp"
#include "store/base/threads.hpp"
#include "store/format/record.hpp"
#include "store/format/store_clock.hpp"
#include "store/write/heartbeat_timer.hpp"
#include "store/write/outage_tracker.hpp"
#include "store/write/record_queue.hpp"
#include "store/write/rotating_journal.hpp"

namespace waypost::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto sync_interval = 1s;
/// The thread polls the queue, since waking it for each record would cost the logging call more
/// than all the rest of its work.
constexpr auto drain_interval = 5ms;
constexpr auto retry_interval = 250ms;

}  // namespace

class Writer::Engine {
 public:
  Engine(const Path& folder, const std::string& attempt, std::string_view start_json,
         WriterOptions options)
      : options_(std::move(options)),
        folder_(folder),
        journals_(folder, attempt, options_.seals),
        encoder_(attempt) {
    JournalFile& journal = journals_.current();
    if (!fits_first_version(EventKind::start, start_json)) journal.raise_version();
    const std::string_view start =
        encoder_.event(++last_record_, now_ms(), name_of(EventKind::start), start_json, {});
    if (path_ == WritePath::direct && journal.try_append(start)) return;
    journal.buffer(std::string(start));
    journal.sync();  // This is also what shows the attempt to other hosts.
  }

  /// Records how far this host's clock is from the filesystem's, at the start and whenever somebody
  /// has set it. Only the thread calls this once it has started.
  void track_clock() EXCLUDES(mutex_) {
    const auto epoch = std::chrono::milliseconds(now_ms()) - Clock::now().time_since_epoch();
    if (std::chrono::abs(epoch - std::exchange(steady_epoch_, epoch)) <= clock_tolerance) return;
    const ClockEvent clock{
        measure_clock_offset_ms(journals_.current().path()).value_or(clock_offset_ms_)};
    const MutexLock lock(mutex_);
    if (std::exchange(clock_offset_ms_, clock.offset_ms) != clock.offset_ms &&
        phase_ == Phase::open) {
      append_event(ClockEvent::kind, dump(clock.encode()));
    }
  }

  /// The logging call. `encode(encoder, number, time)` returns the record, which has `points`
  /// points. On the direct path this must stay one lock and one `write`, with no allocation.
  template <typename Encode>
  bool add(std::size_t points, Encode encode) EXCLUDES(mutex_) {
    bool has_room = false;
    std::vector<std::string> warnings;
    {
      const MutexLock lock(mutex_);
      has_room = path_ == WritePath::direct || wait_for_room();
      if (has_room) {
        require_open();
        append(encode(encoder_, last_record_ + 1, now_ms()));
      } else {
        queue_.count_drop(points);
        if (queue_.dropped().records == 1) outage_.warn_of_drops();
      }
      warnings = outage_.take_warnings();
    }
    // Warnings are given without the lock, because the callback may block.
    for (const std::string& warning : warnings) options_.warn(warning);
    return has_room;
  }

  /// Call this before adding an event that a reader of the first version would take wrongly.
  void raise_version() EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    journals_.current().raise_version();
  }

  /// Appends an event even if the queue is full.
  void add_control(EventKind kind, std::string_view json, std::string_view data) EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    require_open();
    append_event(kind, json, data);
  }

  void sync(std::chrono::milliseconds timeout) EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    const std::uint64_t target = last_record_;
    const std::uint64_t request = ++syncs_requested_;
    has_work_.notify_one();
    const auto deadline = Clock::now() + timeout;
    while (last_durable_ < target && syncs_tried_ < request && thread_ != ThreadState::stopped) {
      if (!progress_.wait_until(mutex_, deadline)) break;
    }
    require_durable(target);
  }

  void throw_if_incomplete() EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (const DroppedEvent& dropped = queue_.dropped(); dropped.records > 0) {
      throw Error(
          ErrorKind::io,
          concat(pluralize(dropped.points, "point"), " in ", pluralize(dropped.records, "call"),
                 " had to be dropped while ", folder_, " could not be written"));
    }
    if (has_lost_records_) {
      throw Error(ErrorKind::io, concat("the disk under ", folder_, " lost records that it had ",
                                        "accepted; `waypost doctor` names them"));
    }
  }

  void close(std::string_view end_json, std::chrono::milliseconds timeout) EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (phase_ == Phase::open) {
      record_drops();
      append_event(EventKind::end, end_json);
      phase_ = Phase::closing;
      has_work_.notify_one();
    }
    wait_until_stopped(Clock::now() + timeout);
    require_durable(last_record_);
  }

  /// Tells the thread to stop, and waits for it unless the disk has stalled.
  void abandon() EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (thread_ == ThreadState::running) thread_ = ThreadState::abandoned;
    has_work_.notify_one();
    if (!outage_.is_stalled()) wait_until_stopped(Clock::now() + stall_after);
  }

  /// The body of the thread.
  void work() EXCLUDES(mutex_) {
    while (std::optional<Batch> batch = take_batch()) {
      std::string failure;
      try {
        write_batch(*batch);
      } catch (const std::exception& error) {
        failure = error.what();
      }
      for (const std::string& warning : commit_batch(*batch, std::move(failure)))
        options_.warn(warning);
      wait_for_work();
      track_clock();
    }
  }

 private:
  enum class WritePath : std::uint8_t { direct, queued, recovering };
  enum class Phase : std::uint8_t { open, closing, finished };
  enum class ThreadState : std::uint8_t { running, abandoned, stopped };

  /// The work of one turn of the thread's loop.
  struct Batch {
    RecordQueue::Blocks blocks;
    /// What a sync of this batch covers: the records up to this number, this many of the queue's
    /// bytes, and the calls to `sync` up to this one.
    std::uint64_t last_record = 0;
    std::size_t queued_bytes = 0;
    std::uint64_t sync_request = 0;
    bool syncs = false;
    /// The batch holds the end event, so the journals are sealed after it.
    bool finishes = false;
  };

  void require_open() const REQUIRES(mutex_) {
    if (phase_ != Phase::open) [[unlikely]]
      throw Error(ErrorKind::invalid, "the run has ended; start it again to log more");
  }

  /// The invariants are checked here, on a caller's thread, where a failed check becomes a status.
  /// On the background thread it would end the process.
  void require_durable(std::uint64_t target) const REQUIRES(mutex_) {
    WAYPOST_CHECK(last_durable_ <= last_record_);
    WAYPOST_CHECK(path_ != WritePath::direct || queue_.empty());
    WAYPOST_CHECK(phase_ != Phase::finished || last_durable_ == last_record_);
    if (last_durable_ >= target) return;
    throw Error(ErrorKind::io, concat(pluralize(last_record_ - last_durable_, "record"),
                                      " not yet safe on disk: ", outage_.cause()));
  }

  void wait_until_stopped(Clock::time_point deadline) REQUIRES(mutex_) {
    while (thread_ != ThreadState::stopped) {
      if (!progress_.wait_until(mutex_, deadline)) break;
    }
  }

  /// Takes the record with the number `last_record_ + 1`. A record that cannot be written is
  /// queued, and so are all later ones until the thread has recovered.
  void append(std::string_view record) REQUIRES(mutex_) {
    ++last_record_;
    if (path_ == WritePath::direct) [[likely]] {
      JournalFile& journal = journals_.current();
      if (journal.try_append(record)) [[likely]] {
        if (journal.size() >= options_.journal_bytes && !std::exchange(journal_is_full_, true))
          has_work_.notify_one();
        return;
      }
      path_ = WritePath::recovering;
      has_work_.notify_one();
    }
    queue_.push(record);
  }

  void append_event(EventKind kind, std::string_view json, std::string_view data = {})
      REQUIRES(mutex_) {
    if (!fits_first_version(kind, json)) journals_.current().raise_version();
    append(encoder_.event(last_record_ + 1, now_ms(), name_of(kind), json, data));
  }

  void record_drops() REQUIRES(mutex_) {
    if (const std::optional<DroppedEvent> drops = queue_.take_new_drops())
      append_event(DroppedEvent::kind, dump(drops->encode()));
  }

  /// After `close` the queue does not count as full, so that a late call is refused, not dropped.
  [[nodiscard]] bool is_queue_full() const REQUIRES(mutex_) {
    return queue_.bytes() >= options_.queue_bytes && phase_ == Phase::open;
  }

  /// Waits while the queue is full and the disk makes progress. Returns whether there is room.
  bool wait_for_room() REQUIRES(mutex_) {
    while (is_queue_full() && !outage_.is_failing() && !outage_.is_stalled())
      progress_.wait_until(mutex_, Clock::now() + 100ms);
    outage_.check_for_stall();
    return !is_queue_full();
  }

  /// Sleeps until the next batch is due. A failing disk is retried only at `retry_interval`, or
  /// when a caller asks for a sync.
  void wait_for_work() EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    const WritePath path_before = path_;
    auto deadline = path_ == WritePath::direct ? next_sync_ : Clock::now() + drain_interval;
    if (outage_.is_failing()) deadline = Clock::now() + retry_interval;
    while (!is_done() && syncs_requested_ == syncs_tried_) {
      const bool must_rotate = journal_is_full_ && Clock::now() >= next_rotation_;
      const bool is_urgent = phase_ == Phase::closing || must_rotate || path_ != path_before;
      if ((is_urgent && !outage_.is_failing()) || !has_work_.wait_until(mutex_, deadline)) break;
    }
  }

  [[nodiscard]] bool is_done() const REQUIRES(mutex_) {
    return phase_ == Phase::finished || thread_ == ThreadState::abandoned;
  }

  /// Empties the queue into a batch. If the thread is done, it marks it as stopped instead.
  std::optional<Batch> take_batch() EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    if (is_done()) {
      thread_ = ThreadState::stopped;
      progress_.notify_all();
      return std::nullopt;
    }
    if (phase_ == Phase::open) {
      if (heartbeat_.poll(last_record_, Clock::now())) append_event(EventKind::heartbeat, "{}");
      // While the disk fails, an event for each retry would only add to a full queue.
      if (!outage_.is_failing()) record_drops();
    }
    // Only a sync ends an outage or a recovery, and only a sync frees the queue's memory.
    const bool syncs = syncs_requested_ > syncs_tried_ || Clock::now() >= next_sync_ ||
                       outage_.in_outage() || path_ == WritePath::recovering ||
                       queue_.bytes() > options_.queue_bytes / 8;
    outage_.begin_write();
    return Batch{.blocks = queue_.take_blocks(),
                 .last_record = last_record_,
                 .queued_bytes = queue_.bytes(),
                 .sync_request = syncs_requested_,
                 .syncs = syncs,
                 .finishes = phase_ == Phase::closing};
  }

  /// Does the batch's I/O, and sets `batch.syncs` if it had to add a sync. The journal has all of
  /// the blocks before any I/O can fail, and writes them again with the next batch if it does.
  void write_batch(Batch& batch) EXCLUDES(mutex_) {
    JournalFile& journal = journals_.current();
    for (std::string& block : batch.blocks) {
      // The queue's limit counts the bytes in use, so a block must not keep much more than those.
      if (block.size() < block.capacity() / 2) block.shrink_to_fit();
      journal.buffer(std::move(block));
    }
    if (batch.finishes) {
      journals_.finish(batch.last_record);
      return;
    }
    const bool rotates = journal.size() >= options_.journal_bytes && Clock::now() >= next_rotation_;
    // The sealer reads the file, and a network filesystem may not show what it has not synced.
    batch.syncs = batch.syncs || (rotates && journal.buffered_bytes() > 0);
    if (batch.syncs) {
      journals_.sync();
    } else {
      journal.write_buffered();
    }
    if (rotates) rotate_journal(batch.last_record);
  }

  /// Takes in the batch's outcome and wakes the callers that wait. Returns the pending warnings.
  std::vector<std::string> commit_batch(const Batch& batch, std::string failure) EXCLUDES(mutex_) {
    const MutexLock lock(mutex_);
    has_lost_records_ = journals_.has_lost_records();
    syncs_tried_ = batch.sync_request;
    outage_.end_write(std::move(failure));
    if (outage_.is_failing()) {
      if (path_ == WritePath::direct) path_ = WritePath::recovering;
    } else if (batch.syncs || batch.finishes) {
      queue_.release(batch.queued_bytes);
      last_durable_ = batch.last_record;
      next_sync_ = Clock::now() + sync_interval;
      outage_.end_outage();
      if (batch.finishes) phase_ = Phase::finished;
      if (path_ == WritePath::recovering && phase_ == Phase::open) try_to_write_directly();
    }
    progress_.notify_all();
    return outage_.take_warnings();
  }

  /// Writes what was queued during the sync while it holds the lock. Otherwise a busy caller would
  /// never let the queue become empty, and never get back to the direct path.
  void try_to_write_directly() REQUIRES(mutex_) {
    JournalFile& journal = journals_.current();
    if (queue_.drain([&](std::string_view block) { return journal.try_append(block); }))
      path_ = WritePath::direct;
  }

  /// Starts the next journal, and hands the full one, which ends at `last_record`, to the sealer.
  void rotate_journal(std::uint64_t last_record) EXCLUDES(mutex_) {
    std::shared_ptr<JournalFile> next;
    try {
      next = journals_.create_next();
    } catch (const Error&) {
      // A quota on files refuses a new journal while the current one can still grow.
      next_rotation_ = Clock::now() + sync_interval;
      return;
    }
    const MutexLock lock(mutex_);
    if (path_ == WritePath::recovering) {
      // A failed append may have left part of a record, which must be overwritten first.
      try_remove_tree(next->path());
      return;
    }
    // Direct callers may have appended more since the batch was taken. Queued records go into the
    // next journal.
    journals_.advance(next, path_ == WritePath::direct ? last_record_ : last_record);
    journal_is_full_ = false;
  }

  const WriterOptions options_;
  const Path folder_;
  /// Belongs to the thread, except that callers append to the current journal on the direct path.
  /// They hold `mutex_` for that, and the thread holds it when it changes the current journal.
  RotatingJournal journals_;
  /// Belongs to the thread. No journal is created before this time.
  Clock::time_point next_rotation_;
  /// Both belong to `track_clock`. The first is the wall clock's time when the steady one was at 0.
  Clock::duration steady_epoch_{};
  std::int64_t clock_offset_ms_ = 0;

  Mutex mutex_;
  /// The thread waits on `has_work_`, and callers wait on `progress_`.
  ConditionVariable has_work_;
  ConditionVariable progress_;
  /// Invariant: on the direct path, `queue_` is empty. Otherwise a new record could reach the file
  /// ahead of an older one, and a crash would leave a gap in the record numbers.
  WritePath path_ GUARDED_BY(mutex_) = options_.writes_directly ? WritePath::direct
                                                                : WritePath::queued;
  Phase phase_ GUARDED_BY(mutex_) = Phase::open;
  ThreadState thread_ GUARDED_BY(mutex_) = ThreadState::running;
  RecordEncoder encoder_ GUARDED_BY(mutex_);
  RecordQueue queue_ GUARDED_BY(mutex_);
  OutageTracker<Clock> outage_ GUARDED_BY(mutex_){folder_, options_.queue_bytes};
  HeartbeatTimer heartbeat_ GUARDED_BY(mutex_){options_.heartbeat};
  /// The numbers of the newest record, and of the newest that would survive a power cut.
  std::uint64_t last_record_ GUARDED_BY(mutex_) = 0;
  std::uint64_t last_durable_ GUARDED_BY(mutex_) = 0;
  /// Calls to `sync` are numbered, so that each can return as soon as a batch that was taken after
  /// it has failed.
  std::uint64_t syncs_requested_ GUARDED_BY(mutex_) = 0;
  std::uint64_t syncs_tried_ GUARDED_BY(mutex_) = 0;
  Clock::time_point next_sync_ GUARDED_BY(mutex_) = Clock::now() + sync_interval;
  /// A copy of `journals_.has_lost_records()`, which callers may read.
  bool has_lost_records_ GUARDED_BY(mutex_) = false;
  /// A direct caller has found the journal full, and has woken the thread.
  bool journal_is_full_ GUARDED_BY(mutex_) = false;
};

Writer::Writer(const Path& folder, const std::string& attempt, std::string_view start_json,
               WriterOptions options)
    : engine_(std::make_shared<Engine>(folder, attempt, start_json, std::move(options))) {
  engine_->track_clock();
  start_thread_without_signals([engine = engine_] { engine->work(); }).detach();
}

Writer::~Writer() { engine_->abandon(); }

bool Writer::add_points(std::span<const Metric> metrics, const Position& position) {
  return engine_->add(metrics.size(),
                      [&](RecordEncoder& encoder, std::uint64_t number, std::int64_t time_ms) {
                        return encoder.points(number, time_ms, metrics, position);
                      });
}

bool Writer::add_event(EventKind kind, std::string_view json, std::string_view data) {
  if (is_control_event(kind)) {
    engine_->add_control(kind, json, data);
    return true;
  }
  if (!fits_first_version(kind, json)) engine_->raise_version();
  return engine_->add(0, [&](RecordEncoder& encoder, std::uint64_t number, std::int64_t time_ms) {
    return encoder.event(number, time_ms, name_of(kind), json, data);
  });
}

void Writer::sync(std::chrono::milliseconds timeout) { engine_->sync(timeout); }

void Writer::flush(std::chrono::milliseconds timeout) {
  engine_->sync(timeout);
  engine_->throw_if_incomplete();
}

void Writer::close(std::string_view end_json, std::chrono::milliseconds timeout) {
  engine_->close(end_json, timeout);
  engine_->throw_if_incomplete();
}

}  // namespace waypost::store
