// `tools/dev bench trainer [loop] [optimizers|grid]`, and our side of `tools/dev bench step`.

#include <iostream>

#include "store/base/temp_files.hpp"
#include "tools/bench/trainer/measurements.hpp"

int main(int argc, char** argv) try {
  namespace bench = waypost::bench;
  const waypost::store::TempFolder folder(std::filesystem::current_path());
  std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 2 && words[0] == "--step") {
    bench::measure_step(folder.path(), words[1]);
    return 0;
  }
  if (words.empty()) words = {"grid", "loop"};
  for (const std::string& word : words) {
    if (word == "loop") {
      bench::measure_loop(folder.path());
    } else if (word == "optimizers" || word == "grid") {
      bench::measure_optimizers(word == "grid");
    } else {
      std::cerr << "usage: tools/dev bench trainer [loop] [optimizers|grid]\n";
      return 2;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "waypost-trainer-bench: " << error.what() << '\n';
  return 1;
}
