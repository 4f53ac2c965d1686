// `tools/dev bench`.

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
#include "tools/bench/upload_helpers.hpp"

namespace waypost::bench {
namespace {

constexpr const char* usage = R"(Example:
  tools/dev bench --scale 10 log points

tools/dev bench [--scale N] [--folder PATH] [memory] [log] [points] [start] [checkpoint] [indexed]
tools/dev bench python|upload|step|finetune [--help]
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

void measure_in(const Path& parent, const Measurement& measurement, double scale) {
  const Path folder = parent / ("waypost-bench-" + store::random_hex(8));
  store::make_folders(folder);
  sync();  // What the last one left to be written must not slow this one.
  try {
    measurement.measure(folder, scale);
  } catch (const std::exception&) {
    store::try_remove_tree(folder);
    throw;
  }
  std::fflush(stdout);
  store::remove_tree(folder);
}

int run(const std::vector<std::string>& words) {
  if (!words.empty() && words[0] == "--record")
    return record_experiments(std::span(words).subspan(1));
  if (!words.empty() && words[0] == "--cost") return note_cost(std::span(words).subspan(1));
  double scale = 1;
  Path parent = std::filesystem::current_path();
  std::vector<std::string> chosen;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const bool has_value = word + 1 != words.end();
    if (*word == "--folder" && has_value) {
      parent = *++word;
    } else if (*word == "--scale" && has_value && store::parse_number<double>(word[1]) > 0) {
      scale = store::parse_number<double>(*++word).value();
    } else if (std::ranges::count(measurements, *word, &Measurement::name) > 0) {
      chosen.push_back(*word);
    } else {
      std::cerr << usage;
      return *word == "--help" || *word == "-h" ? 0 : 2;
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
