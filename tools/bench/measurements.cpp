#include "tools/bench/measurements.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <random>

#include <fmt/format.h>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/format/record.hpp"
#include "tools/bench/sqlite_rows.hpp"

namespace waypost::bench {
namespace {

std::int64_t scaled(double usual, double scale) {
  return std::max<std::int64_t>(10, static_cast<std::int64_t>(usual * scale));
}

void log_steps(Run& run, Workload& workload, std::int64_t first, std::int64_t end) {
  for (std::int64_t step = first; step < end; ++step) run.log(workload.metrics_at(step), step);
}

template <typename Work>
double median_seconds(int repeats, Work work) {
  std::vector<double> samples;
  while (std::ssize(samples) < repeats) samples.push_back(seconds_of(work));
  return median(samples);
}

double peak_mebibytes() {
  // getrusage would not do, because its peak includes that of the program before the exec.
  constexpr std::string_view label = "VmHWM:";
  const std::string status = store::read_file("/proc/self/status", store::mebibyte);
  return std::stod(status.substr(status.find(label) + label.size())) / 1024;
}

void measure_against_rows(const Path& folder, double scale, bool has_index) {
  const std::int64_t steps = scaled(1e6, scale);
  const auto points = static_cast<double>(steps * points_per_step);
  Workload workload;
  const std::string_view name = workload.metrics_at(0)[3].name;
  const std::string key = key_numbered(0);
  std::int64_t runs = 0;
  const double our_write = median_seconds(3, [&] {
    Run run = start_run(folder, key_numbered(runs++));
    log_steps(run, workload, 0, steps);
    require(run.end().ok(), "the run was not stored");
  });
  SqliteRows rows(folder / "rows.sqlite", has_index);
  const double their_write = seconds_of([&] { rows.write(workload, steps); });

  const auto read_ours = [&] { return open(key, folder).series(name); };
  const auto read_theirs = [&] { return rows.read(name); };
  require(std::ssize(read_ours().steps) == steps && read_ours().values == read_theirs().values,
          "the two hold different points");
  const double our_read = median_seconds(9, read_ours);
  const double their_read = median_seconds(3, read_theirs);

  fmt::print("points  against SQLite's rows {} an index\n", has_index ? "with" : "without");
  fmt::print("  write {:.1f}x: {:.2f} million points a second against {:.3f} (goal: 25x)\n",
             their_write / our_write, points / our_write / 1e6, points / their_write / 1e6);
  fmt::print("  size  {:.2f} bytes a point against {:.1f} (goal: 4 at most)\n",
             static_cast<double>(bytes_in(folder / key)) / points,
             static_cast<double>(std::filesystem::file_size(folder / "rows.sqlite")) / points);
  fmt::print("  read  {:.1f}x: {} points in {:.1f} ms against {:.0f} ms (goal: 50x)\n",
             their_read / our_read, steps, our_read * 1e3, their_read * 1e3);
}

}  // namespace

void measure_log_call(const Path& folder, double scale) {
  constexpr std::int64_t calls_per_round = 200;
  const std::int64_t rounds = scaled(1000, scale);
  Workload workload;
  const std::string record(
      store::RecordEncoder("").points(1, 0, workload.metrics_at(0), {.step = 0}));
  const int bare = ::open((folder / "bare").c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  Run run = start_run(folder / "store", key_numbered(0));
  std::vector<double> ours;
  std::vector<double> theirs;
  bool is_written = true;
  // The two alternate in short rounds, so that noise meets them alike.
  for (std::int64_t round = 0; round < rounds; ++round) {
    theirs.push_back(seconds_of([&] {
      for (std::int64_t call = 0; call < calls_per_round; ++call) {
        is_written &= write(bare, record.data(), record.size()) == std::ssize(record);
      }
    }));
    ours.push_back(seconds_of(
        [&] { log_steps(run, workload, round * calls_per_round, (round + 1) * calls_per_round); }));
  }
  close(bare);
  require(is_written && run.end().ok(), "a write failed");
  const double nanoseconds = 1e9 / calls_per_round;
  fmt::print(
      "log     {:.2f}x a bare write(2) of its {} bytes: {:.0f} ns against {:.0f} ns (goal: 1.3x at "
      "most)\n",
      median(ours) / median(theirs), record.size(), median(ours) * nanoseconds,
      median(theirs) * nanoseconds);
}

void measure_points(const Path& folder, double scale) {
  measure_against_rows(folder, scale, false);
}

void measure_points_indexed(const Path& folder, double scale) {
  measure_against_rows(folder, scale, true);
}

void measure_start(const Path& folder, double scale) {
  const std::int64_t others = scaled(10'000, scale);
  const Path crowded = folder / "crowded";
  start_run(crowded, key_numbered(0)).log({{"loss", 1}}, 1);
  for (std::int64_t number = 1; number < others; ++number) {
    std::filesystem::copy(crowded / key_numbered(0), crowded / key_numbered(number));
  }
  sync();
  std::vector<double> beside_others;
  std::vector<double> alone;
  for (std::int64_t number = others; number < others + 101; ++number) {
    const Path empty = folder / fmt::format("empty-{}", number);
    std::filesystem::create_directory(empty);
    std::vector<Run> runs;  // This keeps the runs open, so that ending them is not timed.
    alone.push_back(seconds_of([&] { runs.push_back(start_run(empty, key_numbered(number))); }));
    runs.clear();
    beside_others.push_back(
        seconds_of([&] { runs.push_back(start_run(crowded, key_numbered(number))); }));
  }
  fmt::print(
      "start   {:.2f}x an empty store's time beside {} experiments: {:.2f} ms against {:.2f} ms "
      "(goal: 1x, about 10 ms)\n",
      median(beside_others) / median(alone), others, median(beside_others) * 1e3,
      median(alone) * 1e3);
}

void measure_checkpoint(const Path& folder, double scale) {
  std::mt19937 random(std::random_device{}());
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<float> weights(5'000'000);
  std::ranges::generate(weights, [&] { return normal(random); });
  const std::string_view block(reinterpret_cast<const char*>(weights.data()),
                               weights.size() * sizeof(float));
  const auto blocks = static_cast<std::uint64_t>(scaled(100, scale));
  const auto write_weights = [&](const Path& into) {
    const store::File file = store::File::create(into / "weights");
    for (std::uint64_t index = 0; index < blocks; ++index)
      file.write_at(index * block.size(), block);
  };
  std::vector<double> ours;
  std::vector<double> plain;
  for (std::int64_t round = 0; round < 5; ++round) {
    const Path place = folder / "round";
    store::make_folders(place);
    plain.push_back(seconds_of([&] {
      write_weights(place);
      store::File::open_to_read(place / "weights").sync();
      require(store::digest_file(place / "weights").bytes == blocks * block.size(), "a short file");
    }));
    store::remove_tree(place);
    sync();
    Run run = start_run(place, key_numbered(round));
    // Secrets of 8 to 14 bytes need a second pass, so there are some of each length from 8 to 46.
    for (std::size_t index = 0; index < 1000; ++index)
      run.hide_secret(store::random_hex(8 + (2 * (index % 20))));
    ours.push_back(seconds_of([&] { run.checkpoint(1, write_weights); }));
    require(run.end().ok(), "the run was not stored");
    store::remove_tree(place);
    sync();
  }
  fmt::print(
      "checkpoint {:.2f}x the time to write, sync and hash {:.1f} GB, with a search for 1,000 "
      "secrets: {:.2f} s against {:.2f} s (goal: 1.1x at most)\n",
      median(ours) / median(plain), static_cast<double>(blocks * block.size()) / 1e9, median(ours),
      median(plain));
}

void measure_memory(const Path& folder, double scale) {
  const std::int64_t steps = scaled(1e7, scale);
  Workload workload;
  Run run = start_run(folder, key_numbered(0));
  log_steps(run, workload, 0, steps / 10);
  const double early = peak_mebibytes();
  log_steps(run, workload, steps / 10, steps);
  require(run.end().ok(), "the run was not stored");
  fmt::print(
      "memory  {:.1f} MiB at the peak over {} points, {:.2f}x the peak over their first tenth "
      "(goal: flat, under 64 MiB)\n",
      peak_mebibytes(), steps * points_per_step, peak_mebibytes() / early);
}

}  // namespace waypost::bench
