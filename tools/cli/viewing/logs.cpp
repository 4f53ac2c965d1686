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
  for (const store::Attempt& worker : experiment.attempts()) {
    if (worker.role != Role::training) continue;
    last_ranks[worker.start.wrapper] = std::max(last_ranks[worker.start.wrapper], worker.rank);
  }
  return last_ranks;
}

class ConsolePrinter {
 public:
  explicit ConsolePrinter(const LogsArguments& arguments)
      : arguments_(&arguments), choice_{arguments.rank, arguments.attempt}, tail_(arguments.tail) {}

  /// Prints the events that no earlier call has printed. They are remembered by attempt and number,
  /// because new output of one rank may sort before old output of another.
  void print_new_output(const store::Experiment& experiment) {
    const std::vector<const store::EventPage*> pages = query::output_pages(experiment, choice_);
    const auto is_of_another_rank = [&](const store::EventPage* page) {
      return experiment.attempts()[page->attempt].rank != 0;
    };
    has_seen_any_ = has_seen_any_ || !pages.empty();
    names_ranks_ = !arguments_->rank && std::ranges::any_of(pages, is_of_another_rank);
    if (names_ranks_) last_ranks_ = last_ranks_of_wrappers(experiment);
    if (const std::optional<std::size_t> lines = std::exchange(tail_, std::nullopt)) {
      print_tail(experiment, *lines);
    } else {
      query::for_each_output(experiment, choice_, query::Direction::forward, seen_,
                             [&](const store::HistoryEvent& event) {
                               print_piece(event, experiment.attempts()[event.attempt],
                                           text_of(experiment, event));
                               return !is_output_closed();
                             });
    }
    seen_ = experiment.records();
  }

  [[nodiscard]] bool has_seen_none() const { return !has_seen_any_; }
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

  void print_tail(const store::Experiment& experiment, std::size_t lines) {
    if (lines == 0) return;
    // The newest piece comes first.
    std::vector<std::pair<store::HistoryEvent, std::string>> pieces;
    const auto add = [&](const store::HistoryEvent& event) {
      const bool is_newest = pieces.empty();
      const bool precedes_other = !is_newest && pieces.back().first.attempt != event.attempt;
      std::string& text = pieces.emplace_back(event, text_of(experiment, event)).second;
      for (std::size_t end = text.size(); end > 0; --end) {
        const bool is_last = end == text.size();
        if (is_last && is_newest) continue;
        if ((text[end - 1] == '\n' || (is_last && precedes_other)) && --lines == 0) {
          text.erase(0, end);
          return false;
        }
      }
      return true;
    };
    query::for_each_output(experiment, choice_, query::Direction::backward, {}, add);
    for (; !pieces.empty() && !is_output_closed(); pieces.pop_back()) {
      const auto& [event, text] = pieces.back();
      print_piece(event, experiment.attempts()[event.attempt], text);
    }
  }

  void print_piece(const store::HistoryEvent& event, const store::Attempt& attempt,
                   std::string_view text) {
    if (text.empty()) return;
    if (arguments_->as_json) {
      print(store::dump({{"attempt", attempt.number},
                         {"rank", attempt.rank},
                         {"time", event.time_ms},
                         {"stderr", store::OutputEvent::decode(event.body()).is_stderr},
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
  query::OutputFilter choice_;
  /// `--tail` applies only to the first call.
  std::optional<std::size_t> tail_;
  store::RecordRanges seen_;
  bool has_seen_any_ = false;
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
    print_error(
        "no such output was recorded; `waypost run -- COMMAND` records all that a program prints");
  return printer.has_met_damage() ? exit_failure : status;
}

}  // namespace waypost::cli
