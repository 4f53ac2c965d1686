// The program `waypost-bench`, which `tools/dev bench` runs to measure the store through the C++
// API. To add a measurement, write it in measurements.cpp and name it in `measurements` below. With
// `--record` or `--requeue`, the program fills a store for the Python benchmarks instead.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <iostream>

#include <fmt/format.h>

#include "store/base/files.hpp"
#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "tools/bench/measurements.hpp"

namespace waypost::bench {
namespace {

constexpr const char* usage = R"(Example:
  tools/dev bench --scale 10 log points

tools/dev bench [--scale N] [--folder PATH] [memory] [log] [points] [start] [checkpoint] [indexed]
tools/dev bench python|viewing|upload|mlflow|scale|idle|ledger|step|finetune [--help]
tools/dev bench trainer [loop] [optimizers|grid]

With no names, it measures all but indexed, which is slow. It works in the folder, else in the
current one, and needs 4 GB there for each unit of scale.
)";

struct Measurement {
  std::string_view name;
  void (*measure)(const Path&, double);
};

constexpr std::array<Measurement, 6> measurements{{{"memory", measure_memory},
                                                   {"log", measure_log_call},
                                                   {"points", measure_points},
                                                   {"start", measure_start},
                                                   {"checkpoint", measure_checkpoint},
                                                   {"indexed", measure_points_indexed}}};

/// Runs one measurement in a new folder inside `parent`, and removes the folder afterwards.
void measure_in(const Path& parent, const Measurement& measurement, double scale) {
  const Path folder = parent / ("waypost-bench-" + store::random_hex(8));
  store::make_folders(folder);
  sync();  // Writes that the last measurement left pending must not slow this one.
  try {
    measurement.measure(folder, scale);
  } catch (const std::exception&) {
    store::try_remove_tree(folder);
    throw;
  }
  std::fflush(stdout);
  store::remove_tree(folder);
}

int run(const std::vector<std::string>& arguments) {
  if (arguments.size() == 6 && arguments[0] == "--record") {
    record_experiments(arguments[1], std::stol(arguments[2]), std::stol(arguments[3]),
                       std::stoul(arguments[4]), std::stoul(arguments[5]));
    return 0;
  }
  if (arguments.size() == 4 && arguments[0] == "--requeue") {
    record_requeues(arguments[1], std::stoi(arguments[2]), std::stoi(arguments[3]));
    return 0;
  }
  double scale = 1;
  Path parent = std::filesystem::current_path();
  std::vector<std::string> chosen;
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    const bool has_value = argument + 1 != arguments.end();
    if (*argument == "--folder" && has_value) {
      parent = *++argument;
    } else if (*argument == "--scale" && has_value &&
               store::parse_number<double>(argument[1]) > 0) {
      scale = store::parse_number<double>(*++argument).value();
    } else if (std::ranges::count(measurements, *argument, &Measurement::name) > 0) {
      chosen.push_back(*argument);
    } else {
      std::cerr << usage;
      return *argument == "--help" || *argument == "-h" ? 0 : 2;
    }
  }
  if (chosen.empty()) chosen = {"memory", "log", "points", "start", "checkpoint"};
  const store::Filesystem filesystem = store::filesystem_of(parent);
  fmt::print("scale {}, on {}{}\n", scale, filesystem.name,
             filesystem.is_local ? "" : ", where a logging call only queues");
  for (const Measurement& measurement : measurements) {
    if (std::ranges::count(chosen, measurement.name) > 0) measure_in(parent, measurement, scale);
  }
  return 0;
}

}  // namespace
}  // namespace waypost::bench

int main(int argc, char** argv) {
  try {
    return waypost::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << "waypost-bench: " << error.what() << '\n';
    return 1;
  }
}
