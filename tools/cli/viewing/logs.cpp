// `waypost logs`: prints the recorded console output, in the order of tools/query/console.hpp.
// Control characters are escaped, so that a log cannot drive the terminal.
#include <algorithm>
#include <map>

#include "store/base/text.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/follow.hpp"
#include "tools/query/console.hpp"

namespace waypost::cli {
namespace {

/// Returns the highest rank whose lines each `waypost run` has among its own, by the wrapper's id.
/// A wrapper around a launcher cannot tell its workers' lines apart.
std::map<std::string, int> last_ranks_of_wrappers(const store::Experiment& experiment) {
  std::map<std::string, int> last_ranks;
  for (const store::HistoryEvent& event : experiment.history().events) {
    if (event.kind != store::EventKind::output || !store::OutputEvent::decode(event.body).is_copy)
      continue;
    const store::Attempt& worker = experiment.attempts()[event.attempt];
    last_ranks[worker.start.wrapper] = std::max(last_ranks[worker.start.wrapper], worker.rank);
  }
  return last_ranks;
}

class ConsolePrinter {
 public:
  explicit ConsolePrinter(const LogsArguments& arguments)
      : arguments_(&arguments), tail_(arguments.tail) {}

  /// Prints the events that no earlier call has printed. They are remembered by attempt and number,
  /// because new output of one rank may sort before old output of another.
  void print_new_output(const store::Experiment& experiment) {
    const auto events = query::output_events(experiment, {arguments_->rank, arguments_->attempt});
    const auto is_of_another_rank = [&](const store::HistoryEvent* event) {
      return experiment.attempts()[event->attempt].rank != 0;
    };
    names_ranks_ = !arguments_->rank && std::ranges::any_of(events, is_of_another_rank);
    if (names_ranks_) last_ranks_ = last_ranks_of_wrappers(experiment);
    const auto [first, offset] = start_of_tail(experiment, events);
    for (std::size_t index = 0; index < events.size() && !is_output_closed(); ++index) {
      const store::HistoryEvent& event = *events[index];
      const store::Attempt& attempt = experiment.attempts()[event.attempt];
      store::RangeSet& seen = seen_[attempt.id];
      if (seen.contains(event.number)) continue;
      seen.add({event.number, event.number});
      if (index >= first)
        print_piece(event, attempt, text_of(experiment, event).substr(index == first ? offset : 0));
    }
  }

  [[nodiscard]] bool has_seen_none() const { return seen_.empty(); }
  [[nodiscard]] bool has_met_damage() const { return !damage_.empty(); }

 private:
  std::string text_of(const store::Experiment& experiment, const store::HistoryEvent& event) {
    try {
      return experiment.data_of(event);
    } catch (const Error& error) {
      if (std::exchange(damage_, error.what()) != error.what()) print_error(error.what());
      return {};
    }
  }

  /// Returns where `--tail` starts, as an index into the events and an offset in that event's text.
  /// Only the first call applies the option.
  std::pair<std::size_t, std::size_t> start_of_tail(
      const store::Experiment& experiment, std::span<const store::HistoryEvent* const> events) {
    const std::optional<std::size_t> tail = std::exchange(tail_, std::nullopt);
    if (tail == 0) return {events.size(), 0};
    std::size_t lines = 0;
    for (std::size_t index = events.size(); tail && index-- > 0;) {
      const std::string text = text_of(experiment, *events[index]);
      for (std::size_t end = text.size(); end > 0; --end) {
        const bool is_last = end == text.size();
        if (is_last && index + 1 == events.size()) continue;
        const bool ends_line = text[end - 1] == '\n' ||
                               (is_last && events[index + 1]->attempt != events[index]->attempt);
        if (ends_line && ++lines == *tail) return {index, end};
      }
    }
    return {0, 0};
  }

  void print_piece(const store::HistoryEvent& event, const store::Attempt& attempt,
                   std::string_view text) {
    if (text.empty()) return;
    if (arguments_->as_json) {
      print(store::dump({{"attempt", attempt.number},
                         {"rank", attempt.rank},
                         {"time", event.time_ms},
                         {"stderr", store::OutputEvent::decode(event.body).is_stderr},
                         {"text", text}}) +
            "\n");
      return;
    }
    if (std::exchange(last_attempt_id_, attempt.id) != attempt.id &&
        std::exchange(is_in_line_, false))
      print("\n");
    const int last_rank = attempt.start.is_wrapper ? last_ranks_[attempt.start.wrapper] : 0;
    const std::string label = last_rank > attempt.rank
                                  ? concat("[ranks ", attempt.rank, "-", last_rank, "] ")
                                  : concat("[rank ", attempt.rank, "] ");
    while (!text.empty()) {
      if (names_ranks_ && !is_in_line_) print(label);
      const std::size_t end = std::min(text.find_first_of("\n\t"), text.size());
      print(store::escape_controls(text.substr(0, end)).append(text.substr(end, 1)));
      is_in_line_ = text.substr(end, 1) != "\n";
      text.remove_prefix(std::min(end + 1, text.size()));
    }
  }

  const LogsArguments* arguments_;
  std::optional<std::size_t> tail_;
  std::map<std::string, store::RangeSet> seen_;
  std::map<std::string, int> last_ranks_;
  std::string last_attempt_id_;
  std::string damage_;
  bool is_in_line_ = false;
  bool names_ranks_ = false;
};

}  // namespace

int logs(const std::string& store_path, const LogsArguments& arguments) {
  ConsolePrinter printer(arguments);
  const int status = show_and_follow(
      {find_folder(existing_store(store_path), arguments.key)}, arguments.follow,
      [&](const auto& experiments) { printer.print_new_output(experiments.front()); });
  if (printer.has_seen_none())
    print_error("no such output was recorded; `waypost run -- COMMAND` records all of a program's");
  return printer.has_met_damage() ? exit_failure : status;
}

}  // namespace waypost::cli
