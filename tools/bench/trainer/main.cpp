// The program behind `tools/dev bench trainer [loop] [optimizers|grid]`. With `--step`, it is
// Waypost's side of `tools/dev bench step`. `--adamw` and `--waits` are for tools/gpu_check.

#include <iostream>

#include "store/base/temp_files.hpp"
#include "tools/bench/trainer/measurements.hpp"

int main(int argc, char** argv) try {
  namespace bench = waypost::bench;
  const waypost::store::TempFolder folder(std::filesystem::current_path());
  std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 2 && arguments[0] == "--step") {
    bench::measure_step(folder.path(), arguments[1]);
    return 0;
  }
  if (arguments.size() == 2 && arguments[0] == "--adamw") {
    bench::measure_adamw(arguments[1]);
    return 0;
  }
  if (arguments.size() >= 2 && arguments[0] == "--waits") {
    bench::find_waits(folder.path(), arguments[1], {arguments.begin() + 2, arguments.end()});
    return 0;
  }
  if (arguments.empty()) arguments = {"grid", "loop"};
  for (const std::string& argument : arguments) {
    if (argument == "loop") {
      bench::measure_loop(folder.path());
    } else if (argument == "optimizers" || argument == "grid") {
      bench::measure_optimizers(argument == "grid");
    } else {
      std::cerr << "usage: tools/dev bench trainer [loop] [optimizers|grid]\n";
      return 2;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "waypost-trainer-bench: " << error.what() << '\n';
  return 1;
}
