#include "tools/cli/viewing/follow.hpp"

#include <algorithm>
#include <chrono>

#include "store/base/change_stamp.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/in_parallel.hpp"

namespace waypost::cli {

int show_and_follow(const std::vector<Path>& folders, bool follows,
                    const std::function<void(std::vector<store::Experiment>&)>& show) {
  using Clock = std::chrono::steady_clock;
  // A process that is killed changes no file, so the experiments are read this often anyway.
  constexpr std::chrono::seconds unchanged_max{3};
  const auto change_stamp = [&] {
    std::uint64_t sum = 0;
    for (const Path& folder : folders) sum += store::change_stamp_of(folder);
    return sum;
  };
  std::vector<store::Experiment> experiments;
  experiments.reserve(folders.size());
  for (;;) {
    const Clock::time_point start = Clock::now();
    const std::uint64_t shown = change_stamp();
    std::vector<std::optional<store::Experiment>> opened(folders.size());
    std::ranges::move(experiments, opened.begin());
    in_parallel(folders.size(), [&](std::size_t index) {
      store::refresh_or_open(opened[index], folders[index]).segments().close_files();
    });
    experiments.clear();
    for (std::optional<store::Experiment>& one : opened)
      experiments.push_back(std::move(one).value());
    show(experiments);
    flush_output();
    if (!follows ||
        std::ranges::count(experiments, State::running, &store::Experiment::state) == 0) {
      int status = exit_ok;
      for (const store::Experiment& experiment : experiments) status |= report_problems(experiment);
      return status;
    }
    // Following takes a quarter of a core at most, because a login node is shared.
    const Clock::time_point earliest = start + (4 * (Clock::now() - start));
    do {
      if (!wait_unless_output_closed()) return exit_ok;
    } while (Clock::now() < earliest ||
             (change_stamp() == shown && Clock::now() < earliest + unchanged_max));
  }
}

}  // namespace waypost::cli
