#include "tools/bench/workload.hpp"

#include <algorithm>
#include <array>
#include <random>

#include <fmt/format.h>

#include "store/base/clock.hpp"
#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/format/creation_record.hpp"
#include "store/format/file_names.hpp"
#include "store/write/bulk_writer.hpp"

namespace waypost::bench {
namespace {

constexpr std::size_t steps_drawn = 50'021;
constexpr std::array<std::string_view, points_per_step> names{
    "train/loss", "train/accuracy", "train/grad_norm", "train/perplexity",  "train/entropy",
    "val/loss",   "val/accuracy",   "weights/norm",    "tokens_per_second", "gpu/utilization"};

void save_noise(const Path& file, std::uint64_t bytes) {
  const std::string block = store::random_hex(256);
  std::string blocks;
  while (blocks.size() < store::mebibyte) blocks += block;
  const store::File output = store::File::create(file);
  for (std::uint64_t offset = 0; offset < bytes; offset += blocks.size()) {
    output.write_at(offset, std::string_view(blocks).substr(0, bytes - offset));
  }
}

}  // namespace

Workload::Workload() : values_(steps_drawn * names.size()) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): every run measures the same.
  std::ranges::generate(values_, [&] { return std::normal_distribution<float>()(random); });
  for (const std::string_view name : names) metrics_.emplace_back(name, 0);
}

std::span<const Metric> Workload::metrics_at(std::int64_t step) {
  const float* value = &values_[static_cast<std::size_t>(step) % steps_drawn * names.size()];
  for (Metric& metric : metrics_) metric.value = *value++;
  return metrics_;
}

Run start_run(const Path& store, const std::string& key) {
  return start({.key = key,
                .mode = Mode::get_or_create,
                .online = false,
                .store = store,
                .capture = Capture::nothing(),
                .quiet = true});
}

void record_experiments(const Path& store, std::int64_t count, std::int64_t steps,
                        std::size_t metric_count, std::uint64_t checkpoint_bytes) {
  // A `Metric` only points at its name.
  std::vector<std::string> metric_names(metric_count);
  std::vector<Metric> metrics;
  metrics.reserve(metric_count);
  for (std::string& name : metric_names)
    metrics.emplace_back(name = fmt::format("train/metric{}", metrics.size()), 0);
  std::mt19937 random(static_cast<unsigned>(metric_count));
  std::normal_distribution<float> noise;
  for (std::int64_t left = count; left > 0; --left) {
    Run run = start_run(store, store::random_hex(32));
    run.set_name(fmt::format("run {}", left));
    run.log_params({{"rate", 0.001}, {"seed", left}});
    for (std::int64_t step = 0; step < steps; ++step) {
      for (Metric& metric : metrics) metric.value = noise(random);
      run.log(metrics, step);
    }
    const auto save = [&](const Path& into) { save_noise(into / "model.pt", checkpoint_bytes); };
    if (checkpoint_bytes > 0) run.checkpoint(1, save);
    require(run.end().ok(), "the run was not stored");
  }
}

void record_requeues(const Path& folder, int ranks, int launches) {
  store::make_folders(folder);
  store::write_creation_record(folder, {.created_ms = store::now_ms()});
  store::RewindEvent rewind;
  std::uint64_t number = 0;
  for (int launch = 0; launch < launches; ++launch) {
    const store::AttemptStart start{
        .launch = store::concat("launch-", launch),
        .after = launch == 0 ? std::vector<std::string>()
                             : std::vector{store::concat("launch-", launch - 1)},
        .slurm_restart = launch};
    for (int rank = 0; rank < ranks; ++rank) {
      const std::int64_t now = store::now_ms();
      store::BulkWriter writer(folder, store::new_attempt_id({++number, Role::training, rank}),
                               start, now);
      if (launch > 0) writer.add(now, rewind);
      writer.add_number(now, "loss", 1, {.step = launch});
      writer.end(now, State::preempted);
    }
    rewind.launches.insert(start.launch);
  }
}

std::string key_numbered(std::int64_t number) { return fmt::format("{:032}", number); }

double median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

std::uint64_t bytes_in(const Path& folder) {
  std::uint64_t bytes = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file()) bytes += entry.file_size();
  }
  return bytes;
}

void require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error("the measurement is void: " + what);
}

}  // namespace waypost::bench
