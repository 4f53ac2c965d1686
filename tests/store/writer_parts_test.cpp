// The parts of the writer that need no thread and no disk.

#include <numeric>

#include <catch2/catch_test_macros.hpp>

#include "store/write/heartbeat_timer.hpp"
#include "store/write/outage_tracker.hpp"
#include "store/write/record_queue.hpp"

namespace waypost::test::writer_cases {
namespace {

using namespace std::chrono_literals;
using Warnings = std::vector<std::string>;

TEST_CASE("the queue keeps records whole and in order, and counts them until released", "[unit]") {
  store::RecordQueue queue;
  std::string all;
  for (const std::size_t size : {100U, 100U, 70'000U, 100U}) {
    const std::string record(size, static_cast<char>('a' + (all.size() % 26)));
    queue.push(record);
    all += record;
  }
  const store::RecordQueue::Blocks blocks = queue.take_blocks();
  REQUIRE(blocks.size() == 3);
  CHECK(blocks[1].size() == 70'000);
  CHECK(std::accumulate(blocks.begin(), blocks.end(), std::string()) == all);
  CHECK(queue.empty());
  queue.push("later");
  CHECK(queue.bytes() == all.size() + 5);
  queue.release(all.size());
  CHECK(queue.bytes() == 5);
}

TEST_CASE("draining the queue keeps the block that could not be written", "[unit]") {
  store::RecordQueue queue;
  queue.push(std::string(70'000, 'a'));
  queue.push("b");
  CHECK_FALSE(queue.drain([](std::string_view block) { return block.front() == 'a'; }));
  CHECK(queue.bytes() == 1);
  CHECK(queue.drain([](std::string_view block) { return block == "b"; }));
  CHECK(queue.bytes() == 0);
}

TEST_CASE("each drop is recorded once, and stays in the total", "[unit]") {
  store::RecordQueue queue;
  CHECK_FALSE(queue.take_new_drops());
  queue.count_drop(3);
  queue.count_drop(2);
  CHECK(queue.take_new_drops().value().encode() == store::DroppedEvent{5, 2}.encode());
  CHECK_FALSE(queue.take_new_drops());
  queue.count_drop(0);
  CHECK(queue.take_new_drops().value().encode() == store::DroppedEvent{0, 1}.encode());
  CHECK(queue.dropped().encode() == store::DroppedEvent{5, 3}.encode());
}

struct ManualClock : std::chrono::steady_clock {
  static inline duration elapsed{};
  static time_point now() { return time_point(elapsed); }
};

TEST_CASE("an outage warns once when it begins, and once when a sync ends it", "[unit]") {
  store::OutageTracker<ManualClock> outage("/store", 100);
  outage.end_outage();
  CHECK(outage.take_warnings().empty());
  for (const char* failure : {"disk full", "still full"}) {
    outage.begin_write();
    outage.end_write(failure);
    CHECK(outage.is_failing());
    CHECK(outage.cause() == failure);
  }
  const Warnings warnings = outage.take_warnings();
  REQUIRE(warnings.size() == 1);
  CHECK(warnings.front().starts_with("disk full. Training goes on"));
  outage.begin_write();
  outage.end_write("");
  CHECK_FALSE(outage.is_failing());
  CHECK(outage.in_outage());
  outage.end_outage();
  CHECK_FALSE(outage.in_outage());
  CHECK(outage.take_warnings() == Warnings{"the store can be written again"});
}

TEST_CASE("only a write that is still going on can stall", "[unit]") {
  store::OutageTracker<ManualClock> outage("/store", 100);
  outage.begin_write();
  ManualClock::elapsed += store::stall_after;
  outage.check_for_stall();
  CHECK_FALSE(outage.in_outage());
  ManualClock::elapsed += 1ms;
  outage.check_for_stall();
  outage.check_for_stall();
  const Warnings warnings = outage.take_warnings();
  REQUIRE(warnings.size() == 1);
  CHECK(warnings.front().starts_with("/store is not answering"));
  CHECK(outage.cause() == "/store did not answer in time");
  outage.end_write("");
  ManualClock::elapsed += 1h;
  CHECK_FALSE(outage.is_stalled());
}

TEST_CASE("a heartbeat is due after an interval without any record", "[unit]") {
  struct Poll {
    std::chrono::seconds at;
    std::uint64_t last_record;
    bool is_due;
  };
  store::HeartbeatTimer timer(30s);
  for (const Poll& poll : std::vector<Poll>{{100s, 1, false},
                                            {129s, 1, false},
                                            {130s, 1, true},  // The heartbeat is record 2.
                                            {159s, 2, false},
                                            {160s, 2, true},
                                            {500s, 4, false},
                                            {529s, 4, false},
                                            {530s, 4, true}}) {
    CAPTURE(poll.at.count());
    CHECK(timer.poll(poll.last_record, store::HeartbeatTimer::Time(poll.at)) == poll.is_due);
  }
}

}  // namespace
}  // namespace waypost::test::writer_cases
