// A user's program, built against the installed package to check that it can be found and linked.
#include <fstream>
#include <iostream>

#include <waypost/waypost.hpp>

int main() try {
  auto run = waypost::start({.project = "lm", .key = "0123456789abcdef0123456789abcdef"});
  run.log_params({{"lr", 3e-4}, {"optimizer", "adamw"}});
  double weight = 1;
  const auto last = run.resume();
  if (last) std::ifstream(last->path / "weight") >> weight;
  for (std::int64_t step = last ? last->step + 1 : 1; step <= 100; ++step) {
    weight *= 0.99;
    run.log({{"loss", weight}}, step);
    if (step % 40 != 0) continue;
    run.checkpoint(step, [&](const auto& folder) { std::ofstream(folder / "weight") << weight; });
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
