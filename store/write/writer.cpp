#include "store/write/writer.hpp"

#include <sys/stat.h>

#include <condition_variable>
#include <deque>
#include <mutex>

#include <waypost/error.hpp>

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/base/threads.hpp"
#include "store/format/record.hpp"
#include "store/write/rotating_journal.hpp"

namespace waypost::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto sync_interval = 1s;
/// Waking the thread for each record would cost the caller more than all the rest.
constexpr auto drain_interval = 5ms;
constexpr auto retry_interval = 250ms;
/// One round of writing that takes longer than this counts as a stall.
constexpr auto stall_after = 3s;
constexpr std::size_t block_bytes = 64 * kibibyte;

}  // namespace

class Writer::Engine {
 public:
  Engine(const Path& folder, const std::string& attempt, std::string_view start_json,
         WriterOptions options)
      : options_(std::move(options)),
        folder_(folder),
        journals_(folder, attempt, options_.seals),
        encoder_(attempt),
        direct_(options_.writes_directly ? &journals_.current() : nullptr) {
    JournalFile& journal = journals_.current();
    const std::string_view start =
        encoder_.event(++numbered_, now_ms(), name_of(EventKind::start), start_json, {});
    if (direct_ != nullptr && journal.try_append(start)) return;
    journal.hold(std::string(start));
    journal.sync();  // This is also what shows the attempt to other hosts.
  }

  /// Records how far this host's clock is from the one that stamps the journal, if it is far. That
  /// is the file server's, which readers on other hosts can compare their own with.
  void note_clock() {
    struct stat journal{};
    if (::stat(journals_.current().path().c_str(), &journal) != 0) return;
    const std::int64_t offset_ms =
        (journal.st_mtim.tv_sec * 1000) + (journal.st_mtim.tv_nsec / 1'000'000) - now_ms();
    if (std::chrono::milliseconds(std::abs(offset_ms)) > std::chrono::seconds(10))
      add_vital(EventKind::clock, concat(R"({"offset":)", offset_ms, "}"));
  }

  /// `encode(encoder, number, time)` returns the record. `points` is its number of points.
  template <typename Encode>
  bool add(std::size_t points, Encode encode) {
    std::unique_lock lock(mutex_);
    if (direct_ == nullptr && !make_room(lock)) [[unlikely]] {
      drop(points);
      pass_on_warnings(lock);
      return false;
    }
    if (closing_) throw_closed();
    append(encode(encoder_, numbered_ + 1, now_ms()));
    pass_on_warnings(lock);
    return true;
  }

  void add_vital(EventKind kind, std::string_view json) {
    const std::scoped_lock lock(mutex_);
    if (closing_) throw_closed();
    append_event(kind, json);
  }

  void sync(std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    const std::uint64_t target = numbered_;
    const std::uint64_t request = ++syncs_requested_;
    work_.notify_one();
    progress_.wait_for(lock, timeout,
                       [&] { return durable_ >= target || syncs_tried_ >= request || stopped_; });
    if (durable_ < target) throw_not_durable();
  }

  void throw_if_incomplete() {
    const std::scoped_lock lock(mutex_);
    if (dropped_.records > 0) {
      throw Error(
          ErrorKind::io,
          concat(pluralize(dropped_.points, "point"), " in ", pluralize(dropped_.records, "call"),
                 " had to be dropped while ", folder_, " could not be written"));
    }
    if (has_lost_records_) {
      throw Error(ErrorKind::io, concat("the disk under ", folder_, " lost records that it had ",
                                        "accepted; `waypost doctor` names them"));
    }
  }

  void close(std::string_view end_json, std::chrono::milliseconds timeout) {
    std::unique_lock lock(mutex_);
    if (!closing_) {
      record_drops();
      append_event(EventKind::end, end_json);
      closing_ = true;
      work_.notify_one();
    }
    progress_.wait_for(lock, timeout, [this] { return stopped_; });
    if (durable_ < numbered_) throw_not_durable();
  }

  /// Tells the thread to stop, and gives it a moment to.
  void abandon() {
    std::unique_lock lock(mutex_);
    abandoned_ = true;
    work_.notify_one();
    if (!is_stalled()) progress_.wait_for(lock, stall_after, [this] { return stopped_; });
  }

  /// The thread's whole life.
  void work() {
    std::unique_lock lock(mutex_);
    while (!abandoned_ && !(closing_ && finished_)) {
      keep_heartbeat();
      run_round(lock);
      pass_on_warnings(lock);
      if (!finished_) wait_for_work(lock);
    }
    stopped_ = true;
    progress_.notify_all();
  }

 private:
  struct Dropped {
    std::uint64_t points = 0;
    std::uint64_t records = 0;
  };

  // Every private function but `write_out` and `replace_journal` runs with `mutex_` held.

  [[noreturn]] static void throw_closed() {
    throw Error(ErrorKind::invalid, "the run has ended; start it again to log more");
  }

  [[noreturn]] void throw_not_durable() const {
    throw Error(ErrorKind::io,
                concat(pluralize(numbered_ - durable_, "record"), " not yet safe on disk: ",
                       failure_.empty() ? concat(folder_, " did not answer in time") : failure_));
  }

  void append(std::string_view record) {
    ++numbered_;
    if (direct_ != nullptr) [[likely]] {
      if (direct_->try_append(record)) [[likely]] {
        if (direct_->size() >= options_.journal_bytes && !std::exchange(journal_is_full_, true)) {
          work_.notify_one();
        }
        return;
      }
      direct_ = nullptr;
      work_.notify_one();
    }
    if (queue_.empty() || queue_.back().size() + record.size() > queue_.back().capacity()) {
      queue_.emplace_back().reserve(record.size() > block_bytes / 8 ? record.size() : block_bytes);
    }
    queue_.back() += record;
    waiting_bytes_ += record.size();
  }

  void append_event(EventKind kind, std::string_view json) {
    append(encoder_.event(numbered_ + 1, now_ms(), name_of(kind), json, {}));
  }

  [[nodiscard]] bool is_stalled() const {
    return round_began_ && Clock::now() - *round_began_ > stall_after;
  }

  bool make_room(std::unique_lock<std::mutex>& lock) {
    const auto is_full = [this] { return waiting_bytes_ >= options_.queue_bytes && !closing_; };
    while (is_full() && failure_.empty() && !is_stalled()) progress_.wait_for(lock, 100ms);
    // The thread cannot report that it is stuck, so callers look now and then.
    if (!in_outage_ && is_stalled()) begin_outage(concat(folder_, " is not answering"));
    return !is_full();
  }

  /// Without the lock, since whoever takes them may block.
  void pass_on_warnings(std::unique_lock<std::mutex>& lock) {
    if (warnings_.empty()) [[likely]]
      return;
    const std::vector<std::string> lines = std::exchange(warnings_, {});
    lock.unlock();
    for (const std::string& line : lines) options_.warn(line);
    lock.lock();
  }

  void drop(std::size_t points) {
    dropped_.points += points;
    if (++dropped_.records > 1) return;
    warnings_.push_back(
        concat("the queue of ", format_bytes(options_.queue_bytes), " is full: what is ",
               "logged is dropped, and counted, until the store can be written again"));
  }

  void record_drops() {
    if (dropped_.records == dropped_recorded_.records) return;
    append_event(EventKind::dropped,
                 concat(R"({"points":)", dropped_.points - dropped_recorded_.points,
                        R"(,"records":)", dropped_.records - dropped_recorded_.records, "}"));
    dropped_recorded_ = dropped_;
  }

  void begin_outage(const std::string& cause) {
    if (std::exchange(in_outage_, true)) return;
    warnings_.push_back(concat(cause, ". Training goes on, and up to ",
                               format_bytes(options_.queue_bytes), " of records wait in memory"));
  }

  /// Any record shows that the writer is alive, so only a quiet one needs a heartbeat.
  void keep_heartbeat() {
    if (!closing_ && numbered_ == numbered_at_beat_ &&
        Clock::now() - last_beat_ >= options_.heartbeat) {
      append_event(EventKind::heartbeat, "{}");
    }
    if (std::exchange(numbered_at_beat_, numbered_) != numbered_) last_beat_ = Clock::now();
  }

  void wait_for_work(std::unique_lock<std::mutex>& lock) {
    const bool failing = !failure_.empty();
    const bool was_direct = direct_ != nullptr;
    Clock::duration pause = was_direct ? next_sync_ - Clock::now() : drain_interval;
    if (failing) pause = retry_interval;
    work_.wait_for(lock, pause, [&] {
      if (abandoned_ || syncs_requested_ > syncs_tried_) return true;
      const bool must_replace = journal_is_full_ && Clock::now() >= next_replacement_;
      return !failing && (closing_ || must_replace || (was_direct && direct_ == nullptr));
    });
  }

  struct Round {
    std::deque<std::string> blocks;
    std::uint64_t last_record = 0;
    bool syncs = false;
    bool finishes = false;
  };

  void run_round(std::unique_lock<std::mutex>& lock) {
    if (failure_.empty() && !closing_) record_drops();
    const std::uint64_t request = syncs_requested_;
    const bool is_recovering = in_outage_ || (options_.writes_directly && direct_ == nullptr);
    Round round{.blocks = std::exchange(queue_, {}),
                .last_record = numbered_,
                .syncs = request > syncs_tried_ || is_recovering || Clock::now() >= next_sync_ ||
                         waiting_bytes_ > options_.queue_bytes / 8,
                .finishes = closing_};
    const std::size_t bytes_taken = waiting_bytes_;
    round_began_ = Clock::now();
    lock.unlock();
    std::string failure;
    try {
      write_out(round);
    } catch (const std::exception& error) {
      failure = error.what();
    }
    lock.lock();
    round_began_.reset();
    has_lost_records_ = journals_.has_lost_records();
    syncs_tried_ = request;
    failure_ = std::move(failure);
    if (!failure_.empty()) {
      direct_ = nullptr;
      begin_outage(failure_);
    } else if (round.syncs || round.finishes) {
      confirm(round, bytes_taken);
    }
    progress_.notify_all();
  }

  void confirm(const Round& round, std::size_t bytes) {
    waiting_bytes_ -= bytes;
    durable_ = round.last_record;
    finished_ = round.finishes;
    next_sync_ = Clock::now() + sync_interval;
    if (std::exchange(in_outage_, false)) warnings_.emplace_back("the store can be written again");
    if (options_.writes_directly && direct_ == nullptr && !closing_) {
      // What came during the sync is written here, or a busy caller would never get back to
      // writing directly. Whole blocks are records too, as far as the file is concerned.
      JournalFile& journal = journals_.current();
      for (; !queue_.empty() && journal.try_append(queue_.front()); queue_.pop_front()) {
        waiting_bytes_ -= queue_.front().size();
      }
      if (queue_.empty()) direct_ = &journal;
    }
  }

  void write_out(Round& round) {
    JournalFile& journal = journals_.current();
    for (std::string& block : round.blocks) {
      if (block.size() < block.capacity() / 2) block.shrink_to_fit();
      journal.hold(std::move(block));
    }
    if (round.finishes) {
      journals_.finish(round.last_record);
      return;
    }
    const bool is_full =
        journal.size() >= options_.journal_bytes && Clock::now() >= next_replacement_;
    round.syncs = round.syncs || (is_full && journal.held_bytes() > 0);
    if (round.syncs) {
      journals_.sync();
    } else {
      journal.write_held();
    }
    if (is_full) replace_journal(round.last_record);
  }

  void replace_journal(std::uint64_t last_record) {
    std::shared_ptr<JournalFile> next;
    try {
      next = journals_.create_next();
    } catch (const Error&) {
      // A quota on files refuses a new one while this one can still grow.
      next_replacement_ = Clock::now() + sync_interval;
      return;
    }
    const std::scoped_lock lock(mutex_);
    // Callers may have appended more since the round began. What is queued goes to the next one.
    if (direct_ != nullptr) {
      direct_ = next.get();
      last_record = numbered_;
    } else if (options_.writes_directly) {
      // An append has just failed, and its remains must be overwritten before the journal is left.
      try_remove_tree(next->path());
      return;
    }
    journals_.advance(next, last_record);
    journal_is_full_ = false;
  }

  const WriterOptions options_;
  const Path folder_;
  /// Used by the thread alone, but for `direct_`.
  RotatingJournal journals_;
  Clock::time_point next_replacement_;

  std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable progress_;
  RecordEncoder encoder_;
  /// The journal that callers write to, or null while they queue.
  JournalFile* direct_;
  std::deque<std::string> queue_;
  /// Queued, or held by the journal until it is synced.
  std::size_t waiting_bytes_ = 0;
  std::uint64_t numbered_ = 0;
  std::uint64_t durable_ = 0;
  std::uint64_t syncs_requested_ = 0;
  std::uint64_t syncs_tried_ = 0;
  Clock::time_point next_sync_ = Clock::now() + sync_interval;
  std::optional<Clock::time_point> round_began_;
  std::uint64_t numbered_at_beat_ = 0;
  Clock::time_point last_beat_ = Clock::now();
  Dropped dropped_;
  Dropped dropped_recorded_;
  /// Why the last round failed, or empty.
  std::string failure_;
  std::vector<std::string> warnings_;
  bool in_outage_ = false;
  bool has_lost_records_ = false;
  bool journal_is_full_ = false;
  bool closing_ = false;
  bool finished_ = false;
  bool abandoned_ = false;
  bool stopped_ = false;
};

Writer::Writer(const Path& folder, const std::string& attempt, std::string_view start_json,
               WriterOptions options)
    : engine_(std::make_shared<Engine>(folder, attempt, start_json, std::move(options))) {
  engine_->note_clock();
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
  return engine_->add(0, [&](RecordEncoder& encoder, std::uint64_t number, std::int64_t time_ms) {
    return encoder.event(number, time_ms, name_of(kind), json, data);
  });
}

void Writer::add_control_event(EventKind kind, std::string_view json) {
  engine_->add_vital(kind, json);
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
