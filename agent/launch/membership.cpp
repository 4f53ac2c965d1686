#include "agent/launch/membership.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <utility>

#include "store/base/limits.hpp"
#include "store/format/file_names.hpp"

namespace waypost::agent {
namespace {

/// Whether the attempt is a rank of a training, and not an evaluator or a helper that logs for one.
bool is_trainer(const store::Attempt& attempt) {
  return attempt.role == Role::training && !attempt.start.logs_for_parent;
}

bool is_same_process(const store::ProcessIdentity& one, const store::ProcessIdentity& other) {
  return one.pid == other.pid && one.start_ticks == other.start_ticks &&
         one.machine == other.machine;
}

}  // namespace

std::uint64_t launch_number(std::span<const store::Attempt> attempts, const LaunchInfo& launch,
                            int rank, std::int64_t now_ms) {
  std::uint64_t number = 1;
  std::map<int, const store::Attempt*> latest_of_rank;
  std::vector<std::pair<std::uint64_t, const store::Attempt*>> attempts_with_same_identity;
  for (const store::Attempt& attempt : attempts) {
    if (!is_trainer(attempt) || attempt.start.launch_identity != launch.identity) continue;
    const std::string& name = attempt.start.launch;
    attempts_with_same_identity.emplace_back(
        store::leading_number(name.substr(name.rfind('-') + 1)), &attempt);
    if (attempt.rank == rank)
      number = std::max(number, attempts_with_same_identity.back().first + 1);
    latest_of_rank[attempt.rank] = &attempt;
  }
  // A launch is open to a late rank while any of its attempts may still be waiting for that rank.
  std::map<std::uint64_t, bool> is_open;
  for (const auto& [theirs, attempt] : attempts_with_same_identity) {
    const bool was_replaced =
        !is_same_process(attempt->start.process, latest_of_rank[attempt->rank]->start.process);
    const bool ended_long_ago =
        attempt->has_end &&
        std::chrono::milliseconds(now_ms - attempt->last_seen_ms) > store::silence_until_dead;
    is_open[theirs] |=
        launch.is_unique || !(attempt->has_crashed() || was_replaced || ended_long_ago);
  }
  // A sample of the ranks may lack a launch, which is over if a later one has begun.
  const std::uint64_t latest = is_open.empty() ? 0 : is_open.rbegin()->first;
  while (number <= latest && !is_open[number]) ++number;
  return number;
}

bool is_resumable(State state, std::span<const store::Attempt> attempts, bool has_checkpoint,
                  bool is_renamed) {
  if (state == State::finished) return false;
  // A run that ended in doubt was not interrupted by the restart, just like one that raised.
  const bool has_raised =
      state == State::unknown ||
      (state == State::failed && std::ranges::any_of(attempts, [](const store::Attempt& attempt) {
         return is_trainer(attempt) && attempt.has_end && attempt.state == State::failed;
       }));
  return is_renamed ? has_checkpoint && !has_raised : has_checkpoint || !has_raised;
}

bool is_retry(std::span<const store::Attempt> attempts, const std::string& wrapper, int rank,
              const store::ProcessIdentity& self) {
  const store::Attempt* last = nullptr;
  for (const store::Attempt& attempt : attempts) {
    if (is_trainer(attempt) && attempt.start.wrapper == wrapper && attempt.rank == rank)
      last = &attempt;
  }
  return last != nullptr && !is_same_process(last->start.process, self) &&
         std::ranges::any_of(attempts, [&](const store::Attempt& other) {
           return is_trainer(other) && other.start.launch == last->start.launch &&
                  other.has_crashed() && other.state != State::unknown;
         });
}

bool is_task_alone(const TaskEvidence& evidence) {
  if (evidence.has_other_ranks) return false;
  if (evidence.has_key_of_task_zero) return !*evidence.has_key_of_task_zero;
  // A task 0 that is only late must still find its rank free.
  return evidence.was_alone || !evidence.has_siblings;
}

std::vector<std::string> comparable_command(std::vector<std::string> arguments,
                                            const std::string& folder) {
  using Path = std::filesystem::path;
  static constexpr auto added = std::to_array<std::string_view>(
      {"hydra.run.dir=", "hydra.output_subdir=", "hydra.job.name=train_ddp_process_"});
  static constexpr auto rank_options = std::to_array<std::string_view>(
      {"--local_rank", "--node_rank", "--global_rank", "--machine_rank"});
  // Set when the next argument is the value of a rank option, as in `--node_rank 1`.
  bool is_value = false;
  std::erase_if(arguments, [&](const std::string& argument) {
    if (std::exchange(is_value, false)) return true;
    std::string option = argument.substr(0, argument.find('='));
    if (option.ends_with("-rank")) option[option.size() - 5] = '_';
    if (std::ranges::count(rank_options, option) > 0) {
      is_value = option.size() == argument.size();
      return true;
    }
    return std::ranges::any_of(added, [&](auto start) { return argument.starts_with(start); });
  });
  if (arguments.empty() || !Path(arguments.front()).filename().native().starts_with("python"))
    return arguments;
  arguments.erase(arguments.begin(),
                  std::find_if(arguments.begin() + 1, arguments.end(), [](const auto& argument) {
                    return argument == "-m" || argument == "-c" || !argument.starts_with('-');
                  }));
  if (!arguments.empty() && !arguments.front().starts_with('-'))
    arguments.front() = (Path(folder) / arguments.front()).lexically_normal();
  return arguments;
}

}  // namespace waypost::agent
