// The program `waypost-train`. The commands `waypost train` and `waypost generate` exec it, so that
// the tracker itself needs no LibTorch.

#include <csignal>
#include <iostream>
#include <string>
#include <vector>

#include "trainer/base/messages.hpp"
#include "trainer/models/merge.hpp"
#include "trainer/program/generate.hpp"
#include "trainer/program/installation.hpp"
#include "trainer/program/recipe.hpp"
#include "trainer/program/recipe_artifacts.hpp"

int main(int argc, char** argv) {
  namespace trainer = waypost::trainer;
  constexpr int exit_usage = 2;
  int status_of_failure = exit_usage;
  waypost::World world;
  try {
    // Training must go on when the reader of its output has gone.
    std::signal(SIGPIPE, SIG_IGN);
    // `--dry-run RANKS` may come before the recipe. With 0, the launcher says how many there are.
    const bool is_dry_run = argc > 3 && std::string_view(argv[1]) == "--dry-run";
    const int first_at = is_dry_run ? 3 : 1;
    const std::string first = argc <= first_at ? "-" : argv[first_at];
    const std::vector<std::string> rest(argv + std::min(argc, first_at + 1), argv + argc);
    if (first == "--generate") {
      const trainer::Generation generation = trainer::parse_generation(rest);
      status_of_failure = 1;
      trainer::generate(generation);
      return 0;
    }
    if (first == "--merge" && rest.size() == 4) {
      const waypost::StopSignals signals;
      status_of_failure = 1;
      const std::uint64_t bytes = trainer::merge_adapter({rest[0], rest[1], rest[2], rest[3]});
      std::cout << "the merged model (" << waypost::store::format_bytes(bytes) << ") is in "
                << waypost::store::escape_controls(rest[3]) << '\n';
      return 0;
    }
    if (first == "--settings" && rest.size() == 1) {
      std::cout << trainer::describe_settings(rest[0]) << '\n';
      return 0;
    }
    if (first == "--describe") {
      std::cout << trainer::describe_installation() << '\n';
      return 0;
    }
    if (first.starts_with('-')) {
      std::cerr
          << "usage: waypost-train CONFIG.yaml [name=value ...]; see `waypost train --help`\n";
      return exit_usage;
    }
    // Never destroyed, so that a signal during `exit` does not change the status.
    [[maybe_unused]] static const auto* const signals = new waypost::StopSignals;
    // `waypost train` has blocked the stop signals, so that none is fatal while the libraries load.
    sigset_t none{};
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, nullptr);
    trainer::Config config = trainer::load_config(first, rest);
    trainer::resolve_artifacts(config);
    if (config.arguments.data_parallel) world = waypost::World::launched();
    status_of_failure = 1;
    if (!is_dry_run) return trainer::run_recipe(config, world);
    const int ranks = waypost::store::parse_number<int>(argv[2]).value_or(0);
    return trainer::dry_run_recipe(config, world, ranks > 0 ? ranks : world.size());
  } catch (const std::exception& error) {
    if (world.rank() == 0 || !waypost::World::has_failed_together())
      trainer::print_message({}, std::string("waypost: ") + trainer::as_error(error).what());
    return status_of_failure;
  }
}
