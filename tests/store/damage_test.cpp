// Cuts and corrupts the files of a real run at every offset. A reader must never return a wrong
// value, and must name whatever it loses.

#include <sqlite3.h>

#include <algorithm>

#include <catch2/catch_test_macros.hpp>

#include "store/base/sqlite.hpp"
#include "store/gc/maintenance.hpp"
#include "store/read/metadata.hpp"
#include "store/write/sealing.hpp"
#include "tests/store/scratch.hpp"

namespace waypost::test {
namespace {

constexpr std::int64_t step_count = 12;

double value_at(std::int64_t step) { return 1.0 / static_cast<double>(step); }

void log_steps(Run& run) {
  run.log_params({{"rate", 0.25}});
  for (std::int64_t step = 1; step <= step_count; ++step) {
    run.log({{"loss", value_at(step)}}, step);
    run.log({{"other", value_at(step)}}, step);
  }
}

/// Leaves the experiment as a killed run would, and returns its journal.
store::Path leave_journal(const Scratch& scratch) {
  Run run = scratch.start();
  log_steps(run);
  REQUIRE(run.flush().ok());
  const store::Path journal = scratch.file(store::journal_suffix);
  const std::string bytes = bytes_of(journal);
  run.end();
  store::remove_tree(scratch.file(store::database_suffix));
  overwrite(journal, bytes);
  return journal;
}

struct Reading {
  /// Points and parameters.
  std::int64_t right_values = 0;
  bool has_wrong_value = false;
  bool names_damage = false;
};

Reading read(const Scratch& scratch) {
  store::Experiment experiment(scratch.folder());
  Reading reading;
  const auto count = [&](bool is_right) {
    reading.right_values += is_right ? 1 : 0;
    reading.has_wrong_value |= !is_right;
  };
  for (const auto& [series, chunks] : experiment.history().series) {
    experiment.for_each_point(series, [&, name = series.name](const store::Point& point) {
      count((name == "loss" || name == "other") && point.value == value_at(point.step));
    });
  }
  const store::Metadata metadata(experiment.history());
  for (const auto& [name, values] : metadata.parameters)
    count(name == "rate" && values.back().value == 0.25);
  reading.names_damage = !experiment.problems().empty();
  return reading;
}

constexpr std::int64_t value_count = (2 * step_count) + 1;

std::string with_bit_flipped(std::string bytes, std::size_t offset, std::size_t bit) {
  bytes[offset] = static_cast<char>(static_cast<unsigned char>(bytes[offset]) ^ (1U << bit));
  return bytes;
}

TEST_CASE(
    "a journal cut at any byte, with or without a zero-filled tail, is a prefix and no damage") {
  const Scratch scratch;
  const store::Path journal = leave_journal(scratch);
  const std::string whole = bytes_of(journal);
  std::int64_t values_before = 0;
  for (std::size_t size = 0; size <= whole.size(); ++size) {
    CAPTURE(size);
    overwrite(journal, whole.substr(0, size));
    const Reading cut = read(scratch);
    overwrite(journal, whole.substr(0, size) + std::string(5000, '\0'));
    const Reading zeroed = read(scratch);
    REQUIRE_FALSE(
        (cut.has_wrong_value || cut.names_damage || zeroed.has_wrong_value || zeroed.names_damage));
    REQUIRE(cut.right_values == zeroed.right_values);
    REQUIRE(cut.right_values >= std::exchange(values_before, cut.right_values));
    REQUIRE((cut.right_values == value_count) == (size == whole.size()));
  }
}

TEST_CASE("any flipped bit in a journal is named, and costs one record at most") {
  const Scratch scratch;
  const store::Path journal = leave_journal(scratch);
  const std::string whole = bytes_of(journal);
  for (std::size_t bit = 0; bit < 8 * whole.size(); ++bit) {
    CAPTURE(bit);
    overwrite(journal, with_bit_flipped(whole, bit / 8, bit % 8));
    const Reading reading = read(scratch);
    REQUIRE_FALSE(reading.has_wrong_value);
    REQUIRE(reading.names_damage);
    REQUIRE(reading.right_values >= value_count - 1);
  }
}

TEST_CASE("a flipped bit in any byte of a database never gives a wrong value, or a silent loss") {
  const Scratch scratch;
  {
    Run run = scratch.start();
    log_steps(run);
  }
  const store::Path database = scratch.file(store::database_suffix);
  const std::string whole = bytes_of(database);
  std::size_t partial_readings = 0;
  for (std::size_t offset = 0; offset < whole.size(); ++offset) {
    CAPTURE(offset);
    overwrite(database, with_bit_flipped(whole, offset, offset % 8));
    const Reading reading = read(scratch);
    REQUIRE_FALSE(reading.has_wrong_value);
    REQUIRE((reading.right_values == value_count || reading.names_damage));
    partial_readings += reading.right_values > 0 && reading.right_values < value_count ? 1 : 0;
    if (offset % 16 != 0) continue;
    store::Experiment experiment(scratch.folder());
    REQUIRE_FALSE(store::verify_experiment(experiment).empty());
  }
  CHECK(partial_readings > 0);
}

TEST_CASE("half a journal beside its sealed database changes nothing") {
  const Scratch scratch;
  const store::Path journal = leave_journal(scratch);
  const std::string whole = bytes_of(journal);
  store::seal_journal(journal);
  overwrite(journal, whole.substr(0, whole.size() / 2));
  const Reading reading = read(scratch);
  CHECK(reading.right_values == value_count);
  CHECK_FALSE(reading.names_damage);
}

TEST_CASE("a damaged journal is not sealed away") {
  const Scratch scratch;
  const store::Path journal = leave_journal(scratch);
  const std::string whole = bytes_of(journal);
  overwrite(journal, with_bit_flipped(whole, whole.size() / 2, 0));
  CHECK_THROWS_AS(store::seal_journal(journal), Error);
  CHECK(store::is_present(journal));
}

}  // namespace
TEST_CASE("a lack of memory is not called damage", "[unit]") {
  const auto connection = store::sqlite::Connection::in_memory();
  std::optional<Error> failure;
  sqlite3_hard_heap_limit64(sqlite3_memory_used() + 100'000);
  try {
    connection.execute("SELECT randomblob(1000000)");
  } catch (const Error& error) {
    failure = error;
  }
  sqlite3_hard_heap_limit64(0);
  sqlite3_soft_heap_limit64(0);
  CHECK(failure.value().kind() == ErrorKind::io);
  CHECK(std::string(failure.value().what()).find("memory") != std::string::npos);
}

}  // namespace waypost::test
