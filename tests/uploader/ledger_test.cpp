// The ledger's state as pure logic, and then its files: the lease, receipts and precedence.

#include "uploader/ledger/ledger.hpp"

#include <catch2/catch_test_macros.hpp>

#include "store/base/limits.hpp"
#include "tests/uploader/stored_experiment.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/ledger/receipt.hpp"

namespace waypost::test {
namespace {

using uploader::DeliveryStatus;
using uploader::LedgerState;
using uploader::LedgerValues;
namespace ledger_key = uploader::ledger_key;

/// A letter for each of the records 1 to 4 of "loss": acknowledged, in doubt, rejected or unsent.
std::string statuses_of(const LedgerState& state) {
  const LedgerState::Points& points = state.points({"loss", ""}, StoredExperiment::attempt_id(1));
  std::string letters;
  for (std::uint64_t record = 1; record <= 4; ++record) {
    if (points.acknowledged.contains(record)) letters += 'a';
    if (points.in_doubt.contains(record)) letters += 'd';
    if (points.rejected.contains(record)) letters += 'r';
    letters.resize(std::max<std::size_t>(letters.size(), record), '-');
  }
  return letters;
}

uploader::PointSet one_record_of_many_series(std::uint64_t record) {
  uploader::PointSet points;
  for (int series = 0; series < 100; ++series)
    points[{store::concat("layer", series), ""}][StoredExperiment::attempt_id(1)].add(
        {record, record});
  return points;
}

std::uint64_t bytes_under(const store::Path& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder))
    bytes += entry.is_regular_file() ? entry.file_size() : 0;
  return bytes;
}

}  // namespace

TEST_CASE("each status changes a record as its name says", "[unit]") {
  using enum DeliveryStatus;
  for (const auto& [first, second, expected] : {std::tuple(in_doubt, acknowledged, "daa-"),
                                                {in_doubt, unsent, "d---"},
                                                {in_doubt, rejected, "drr-"},
                                                {rejected, unsent, "r---"},
                                                {rejected, in_doubt, "rdd-"},
                                                {acknowledged, unsent, "aa--"},
                                                {acknowledged, lost, "a---"}}) {
    const LedgerState state = with_loss(with_loss({}, first, {1, 2}), second, {2, 3});
    CHECK(statuses_of(state) == expected);
    LedgerState rebuilt;
    for (const store::Json& entry : state.entries()) rebuilt.apply(entry);
    CHECK(statuses_of(rebuilt) == expected);
  }
}

TEST_CASE("a large change is split into entries, and a malformed one is damage", "[unit]") {
  uploader::PointSet points;
  for (std::uint64_t record = 1; record < 1200; record += 2)
    points[{"loss", ""}]["a"].add({record, record});
  const std::vector<store::Json> entries =
      LedgerState::entries_for(DeliveryStatus::in_doubt, points);
  CHECK(entries.size() == 3);
  LedgerState state;
  for (const store::Json& entry : entries) state.apply(entry);
  CHECK(state.doubts() == points);
  CHECK_THROWS_AS(state.apply(store::Json::parse(R"({"lost": [["loss"]]})")), Error);
}

TEST_CASE("merging adds up acknowledgements, which settle doubts", "[unit]") {
  using enum DeliveryStatus;
  for (const auto& [ours, theirs, expected] : {std::tuple(acknowledged, acknowledged, "aaa-"),
                                               {in_doubt, acknowledged, "daa-"},
                                               {acknowledged, in_doubt, "aad-"},
                                               {in_doubt, rejected, "ddr-"}}) {
    LedgerState state = with_loss({}, ours, {1, 2});
    state.merge(with_loss({}, theirs, {2, 3}));
    CHECK(statuses_of(state) == expected);
  }
  LedgerState revoked = ledger_of_values({{ledger_key::revoked_at, "5"}});
  revoked.merge(with_loss(ledger_of_values({{ledger_key::generation, "4"}}), acknowledged, {1, 4}));
  CHECK(statuses_of(revoked) == "----");
  revoked.merge(with_loss(ledger_of_values({{ledger_key::generation, "5"}}), acknowledged, {1, 4}));
  CHECK(statuses_of(revoked) == "aaaa");
}

TEST_CASE("merging takes values from the later ledger, and never lowers a watermark", "[unit]") {
  using namespace ledger_key;
  struct Row {
    const char* rule;
    LedgerValues ours;
    LedgerValues theirs;
    LedgerValues merged;
  };
  for (const Row& row : std::vector<Row>{
           {"later training wins",
            {{last_trained_at, "1"}, {"x", "old"}},
            {{last_trained_at, "2"}, {"x", "new"}},
            {{last_trained_at, "2"}, {"x", "new"}}},
           {"an earlier ledger only fills gaps",
            {{generation, "2"}, {"x", "new"}},
            {{generation, "1"}, {"x", "old"}, {"y", "old"}, {peer_sent_recently, "yes"}},
            {{generation, "2"}, {"x", "new"}, {"y", "old"}}},
           {"watermarks and counts only grow",
            {{peer_watermark, "9"}, {repeated_points, "1"}},
            {{peer_watermark, "3"}, {repeated_points, "10"}},
            {{peer_watermark, "9"}, {repeated_points, "10"}}},
           {"their stamp becomes known",
            {{own_stamp, "ours"}},
            {{own_stamp, "theirs"}},
            {{own_stamp, "ours"}, {merged_stamp, "theirs"}}}}) {
    CAPTURE(row.rule);
    LedgerState state = ledger_of_values(row.ours);
    state.merge(ledger_of_values(row.theirs));
    CHECK(state.values() == row.merged);
  }
}

TEST_CASE("a ledger merges a receipt once, and keeps it after removing the file", "[unit]") {
  const StoredExperiment stored;
  stored.log_loss(1, 1, {1, 2, 3});
  const store::Experiment experiment(stored.folder());
  const std::string server(12, 'f');
  const uploader::Receipt receipt{experiment.key(), server,
                                  with_loss({}, DeliveryStatus::acknowledged, {1, 3})};
  CHECK(uploader::leave_receipt(stored.folder(), receipt));
  CHECK(!uploader::leave_receipt(stored.folder(), receipt));
  CHECK(!uploader::Ledger(experiment, server).acquire_lease());
  CHECK(store::list_folder(stored.folder() / "uploads" / server) ==
        std::vector<std::string>{"00000001"});
  CHECK(statuses_of(uploader::read_ledger(experiment, server)) == "aaa-");

  const store::Path file = stored.folder() / "carried.json";
  uploader::write_receipts(file, {receipt});
  CHECK(statuses_of(uploader::read_receipts(file).at(0).state) == "aaa-");
  uploader::write_receipts(file, {{experiment.key(), "../elsewhere", {}}});
  CHECK_THROWS_AS(uploader::read_receipts(file), Error);
}

TEST_CASE("one ledger has the lease, and an intent counts only once it is synced", "[unit]") {
  const StoredExperiment stored;
  stored.log_loss(1, 1, {1, 2, 3});
  const store::Experiment experiment(stored.folder());
  uploader::Ledger first(experiment, std::string(12, 'f'));
  uploader::Ledger second(experiment, std::string(12, 'f'));
  REQUIRE(!first.acquire_lease());
  CHECK(second.acquire_lease().has_value());

  first.record(DeliveryStatus::in_doubt, loss_records({2, 3}));
  CHECK(!first.is_in_doubt_on_disk(loss_records({2, 3})));
  first.sync();
  CHECK(first.is_in_doubt_on_disk(loss_records({2, 3})));
  CHECK(!first.is_in_doubt_on_disk(loss_records({2, 4})));

  first.release();
  REQUIRE(!second.acquire_lease());
  CHECK(statuses_of(second.state()) == "-dd-");
  CHECK_THROWS_AS(first.check_lease(), Error);
}

TEST_CASE("a followed run's ledger stays near the size of its state, and reads the same") {
  const StoredExperiment stored;
  const store::Experiment experiment(stored.folder());
  const std::string server(12, 'f');
  uploader::Ledger ledger(experiment, server);
  REQUIRE(!ledger.acquire_lease());
  // This doubt is never settled, so each snapshot must carry it.
  ledger.record(DeliveryStatus::in_doubt, loss_records({2, 3}));
  for (std::uint64_t pass = 1; pass <= 100; ++pass) {
    ledger.record(DeliveryStatus::in_doubt, one_record_of_many_series(pass));
    ledger.sync();
    ledger.record(DeliveryStatus::acknowledged, one_record_of_many_series(pass));
    CHECK(!ledger.end_pass());
    REQUIRE(bytes_under(stored.folder() / "uploads") < 32 * store::kibibyte);
    REQUIRE(uploader::read_ledger(experiment, server).entries() == ledger.state().entries());
  }
  CHECK(statuses_of(ledger.state()) == "-dd-");
}

TEST_CASE("a large ledger that was never compacted shrinks in a pass with nothing to send") {
  const StoredExperiment stored;
  const store::Experiment experiment(stored.folder());
  const std::string server(12, 'f');
  uploader::Ledger ledger(experiment, server);
  REQUIRE(!ledger.acquire_lease());
  for (std::uint64_t pass = 1; pass <= 300; ++pass)
    ledger.record(DeliveryStatus::acknowledged, one_record_of_many_series(pass));
  ledger.release();
  REQUIRE(bytes_under(stored.folder() / "uploads") > store::mebibyte);
  uploader::Ledger(experiment, server).end_pass();
  CHECK(bytes_under(stored.folder() / "uploads") < 8 * store::kibibyte);
  CHECK(uploader::read_ledger(experiment, server).entries() == ledger.state().entries());
}

TEST_CASE("a process takes over at once from a lease that it could not end", "[unit]") {
  const StoredExperiment stored;
  const store::Experiment experiment(stored.folder());
  const std::string server(12, 'f');
  const store::Path root = stored.folder() / "uploads" / server;
  uploader::Ledger first(experiment, server);
  REQUIRE(!first.acquire_lease());
  first.record(DeliveryStatus::in_doubt, loss_records({2, 3}));
  first.sync();
  first.end_pass();
  // While its folder is away, the lease can neither be written to nor ended.
  std::filesystem::rename(root, stored.folder() / "away");
  CHECK_THROWS_AS(first.record(DeliveryStatus::acknowledged, loss_records({2, 3})), Error);
  std::filesystem::rename(stored.folder() / "away", root);
  uploader::Ledger second(experiment, server);
  CHECK(!second.acquire_lease());
  CHECK(statuses_of(second.state()) == "-dd-");
  CHECK(!second.state().peer_sent_recently());
}

TEST_CASE("only the copy that was trained furthest may set the state", "[unit]") {
  struct Row {
    const char* source;
    const char* sent_from;
    bool is_outdated;
    bool may_set_state;
  };
  for (const Row& row : std::vector<Row>{{"", "", false, true},
                                         {"", "1005", false, true},
                                         {"", "1006", true, false},
                                         {store::pulled_source, "1005", false, false}}) {
    CAPTURE(row.source, row.sent_from);
    const StoredExperiment stored;
    stored.launch(1, {.source = row.source}).end(1005, State::finished);
    const store::Experiment experiment(stored.folder());
    const LedgerState ledger = ledger_of_values({{ledger_key::last_trained_at, row.sent_from}});
    CHECK(uploader::is_outdated(experiment, ledger) == row.is_outdated);
    CHECK(uploader::may_set_state(experiment, ledger) == row.may_set_state);
  }
}

}  // namespace waypost::test
