// `tools/dev bench trainer`.

#include <iostream>

#include "store/scratch.hpp"
#include "tools/bench/trainer/measurements.hpp"

int main() try {
  const waypost::store::ScratchFolder folder(std::filesystem::current_path());
  waypost::bench::measure_loop(folder.path());
} catch (const std::exception& error) {
  std::cerr << "waypost-trainer-bench: " << error.what() << '\n';
  return 1;
}
