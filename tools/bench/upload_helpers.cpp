#include "tools/bench/upload_helpers.hpp"

#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <random>
#include <vector>

#include <fmt/format.h>
#include <waypost/waypost.hpp>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"

namespace waypost::bench {
namespace {

void save_noise(const store::Path& file, std::uint64_t bytes) {
  const std::string block = store::random_hex(256);
  std::string blocks;
  while (blocks.size() < store::mebibyte) blocks += block;
  const store::File output = store::File::create(file);
  for (std::uint64_t offset = 0; offset < bytes; offset += blocks.size()) {
    output.write_at(offset, std::string_view(blocks).substr(0, bytes - offset));
  }
}

double seconds_of(const timeval& time) {
  return static_cast<double>(time.tv_sec) + (static_cast<double>(time.tv_usec) / 1e6);
}

}  // namespace

int record_experiments(std::span<const std::string> words) {
  if (words.size() != 5) return 2;
  std::vector<std::string> names(std::stoul(words[3]));
  std::vector<Metric> metrics;
  metrics.reserve(names.size());
  for (std::string& name : names)
    metrics.emplace_back(name = fmt::format("train/metric{}", metrics.size()), 0);
  std::mt19937 chance(static_cast<unsigned>(names.size()));
  std::normal_distribution<float> noise;
  for (auto left = std::stol(words[1]); left > 0; --left) {
    Run run = start({.online = false,
                     .store = words[0],
                     .name = fmt::format("run {}", left),
                     .capture = Capture::nothing(),
                     .quiet = true});
    run.log_params({{"rate", 0.001}, {"seed", left}});
    for (std::int64_t step = 0, steps = std::stol(words[2]); step < steps; ++step) {
      for (Metric& metric : metrics) metric.value = noise(chance);
      run.log(metrics, step);
    }
    if (const auto bytes = std::stoul(words[4]); bytes > 0) {
      run.checkpoint(1, [&](const store::Path& folder) { save_noise(folder / "model.pt", bytes); });
    }
    if (!run.end()) return 1;
  }
  return 0;
}

int note_cost(std::span<const std::string> words) {
  if (words.size() < 2) return 2;
  std::vector<char*> command;
  for (const std::string& word : words.subspan(1))
    command.push_back(const_cast<char*>(word.c_str()));
  command.push_back(nullptr);
  pid_t child = 0;
  if (posix_spawnp(&child, command[0], nullptr, nullptr, command.data(), environ) != 0) return 127;
  int status = 0;
  rusage cost{};
  wait4(child, &status, 0, &cost);
  store::write_synced(words[0],
                      fmt::format("{} {}\n", seconds_of(cost.ru_utime) + seconds_of(cost.ru_stime),
                                  cost.ru_maxrss * 1024));
  return status == 0 ? 0 : 1;
}

}  // namespace waypost::bench
