#include "store/read/scoring.hpp"

#include <algorithm>

namespace waypost::store {
namespace {

/// How much one or more launches logged of one series, over all ranks.
struct Tally {
  void add(const Tally& other) {
    points += other.points;
    step_max = std::max(step_max, other.step_max);
  }

  /// One point at an earlier step, or with none, is a score, unless the series is no longer.
  /// At the last step it is a score too, unless the training's own command has logged it again.
  [[nodiscard]] bool goes_on_from(const Tally& earlier, bool is_same_command) const {
    return points > 1 || points >= earlier.points || !earlier.step_max ||
           step_max > earlier.step_max || (is_same_command && step_max == earlier.step_max);
  }

  std::uint64_t points = 0;
  std::optional<std::int64_t> step_max;
};

using Tallies = std::map<std::pair<std::string_view, std::string_view>, Tally>;

std::uint64_t longest_of(const Tallies& series) {
  std::uint64_t longest = 0;
  for (const auto& [name, tally] : series) longest = std::max(longest, tally.points);
  return longest;
}

/// Whether a launch continues most of the series that earlier launches logged most often.
bool continues_training(const Tallies& own, const Tallies& earlier, bool is_same_command) {
  const std::uint64_t longest = longest_of(earlier);
  int majority = 0;
  for (const auto& [name, before] : earlier) {
    if (2 * before.points < longest) continue;
    majority += own.contains(name) && own.at(name).goes_on_from(before, is_same_command) ? 1 : -1;
  }
  return majority > 0;
}

/// The file name of a command's script, module or executable, or empty if the command hides it.
std::string program_of(const Json& command) {
  for (const Json& argument : command) {
    if (!argument.is_string() || argument == "-c") break;
    const std::string name = Path(argument.get<std::string>()).filename();
    if (!name.starts_with("python") && !name.starts_with('-')) return name;
  }
  return {};
}

/// What one training launch did.
struct LaunchEvidence {
  Tallies series;
  /// It logged a point or an `other`.
  bool has_results = false;
  bool may_have_saved = false;
  bool has_resumed = false;
  bool has_crashed = false;
  Command command = Command::same;
};

std::map<std::size_t, LaunchEvidence> evidence_by_launch(const History& history) {
  std::map<std::size_t, LaunchEvidence> launches;
  for (const Attempt& attempt : history.attempts) {
    LaunchEvidence& launch = launches[attempt.launch_order];
    launch.has_crashed |= attempt.has_crashed();
    // What a bundle left out, or a pull did not need to bring, may have been the training.
    launch.may_have_saved |= !attempt.omitted.empty() || !attempt.start.source.empty();
  }
  const auto counts = [](const Attempt& attempt) {
    return attempt.role == Role::training && !attempt.is_superseded;
  };
  for (const auto& [key, chunks] : history.series) {
    for (const ChunkRef& chunk : chunks) {
      const Attempt& attempt = history.attempts[chunk.attempt];
      if (!counts(attempt) || key.name.starts_with("sys.")) continue;
      const bool has_steps = (chunk.frame->schema.flags & has_step) != 0;
      LaunchEvidence& launch = launches[attempt.launch_order];
      launch.has_results = true;
      launch.series[{key.name, key.context}].add(
          {chunk.frame->count, has_steps ? std::optional(chunk.frame->step_max) : std::nullopt});
    }
  }
  for (const HistoryEvent& event : history.events) {
    const Attempt& attempt = history.attempts[event.attempt];
    LaunchEvidence& launch = launches[attempt.launch_order];
    launch.has_results |= event.kind == EventKind::other && counts(attempt);
    launch.may_have_saved |= event.kind == EventKind::checkpoint;
    launch.has_resumed |= event.kind == EventKind::rewind;
  }
  return launches;
}

/// `earlier` is what the launches that trained before this one have logged.
bool only_scores(const LaunchEvidence& launch, const Tallies& earlier) {
  if (earlier.empty() || launch.may_have_saved ||
      continues_training(launch.series, earlier, launch.command == Command::same))
    return false;
  // A launch that logs about as much under new names may be another stage of the training.
  const bool logs_little =
      longest_of(launch.series) <= std::max<std::uint64_t>(1, longest_of(earlier) / 2);
  if (launch.command == Command::other_program) return logs_little || !launch.has_crashed;
  // The same command that resumes may have found that only the last evaluation was left to do.
  return launch.has_results && logs_little &&
         (!launch.has_resumed || launch.command == Command::other_arguments);
}

}  // namespace

std::map<std::size_t, Command> compare_commands(const History& history) {
  std::map<std::size_t, Json> commands;
  std::set<std::size_t> trained;
  for (const HistoryEvent& event : history.events) {
    const Attempt& attempt = history.attempts[event.attempt];
    if (attempt.role != Role::training) continue;
    if (event.kind == EventKind::checkpoint || (trained.empty() && attempt.has_results))
      trained.insert(attempt.launch_order);
    if (event.kind == EventKind::detail && event.body().at("topic") == "host" &&
        event.body().at("value").contains("command"))
      commands.try_emplace(attempt.launch_order, event.body().at("value").at("command"));
  }
  std::map<std::string, std::set<Json>> trainers;
  for (const std::size_t order : trained)
    trainers[program_of(commands[order])].insert(commands[order]);
  std::map<std::size_t, Command> compared;
  if (trainers.empty() || trainers.contains("")) return compared;
  for (const auto& [order, command] : commands) {
    const std::string program = program_of(command);
    if (program.empty()) continue;
    if (!trainers.contains(program)) {
      compared[order] = Command::other_program;
    } else if (!trainers.at(program).contains(command)) {
      compared[order] = Command::other_arguments;
    }
  }
  return compared;
}

void mark_scoring_launches(History& history) {
  if (history.attempts.empty() || history.attempts.back().launch_order == 0) return;
  std::map<std::size_t, LaunchEvidence> launches = evidence_by_launch(history);
  for (const auto& [order, command] : compare_commands(history)) launches[order].command = command;
  std::set<std::size_t> scoring;
  Tallies earlier;
  for (const auto& [order, launch] : launches) {
    if (only_scores(launch, earlier)) {
      scoring.insert(order);
    } else {
      for (const auto& [name, tally] : launch.series) earlier[name].add(tally);
    }
  }
  for (Attempt& attempt : history.attempts)
    attempt.only_scores = scoring.contains(attempt.launch_order);
}

}  // namespace waypost::store
