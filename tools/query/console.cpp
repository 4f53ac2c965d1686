#include "tools/query/console.hpp"

#include <algorithm>
#include <map>
#include <set>

namespace waypost::query {
namespace {

bool wants_copies(const OutputFilter& choice) { return choice.rank || choice.attempt; }

/// What is left of one process's output. In both lists, the next to read is the last.
struct ProcessOutput {
  std::vector<const store::EventPage*> pages;
  std::vector<store::HistoryEvent> events;
};

/// Merges the output of one launch's processes. Only each process's next event competes, so a clock
/// that is set back cannot reorder one process's lines.
class LaunchOutput {
 public:
  LaunchOutput(const store::Experiment& experiment, const OutputFilter& choice, Direction direction,
               const store::RecordRanges& known)
      : experiment_(&experiment),
        choice_(&choice),
        is_forward_(direction == Direction::forward),
        known_(&known) {}

  void add(const store::EventPage& page) { processes_[page.attempt].pages.push_back(&page); }

  /// Returns false if `use` did.
  bool read(const std::function<bool(const store::HistoryEvent&)>& use) {
    for (auto& [attempt, process] : processes_) {
      if (is_forward_) std::ranges::reverse(process.pages);
      queue_next(process);
    }
    while (!next_.empty()) {
      const auto first = next_.extract(is_forward_ ? next_.begin() : std::prev(next_.end()));
      ProcessOutput& process = processes_.at(first.value().second);
      if (!use(process.events.back())) return false;
      process.events.pop_back();
      queue_next(process);
    }
    return true;
  }

 private:
  void queue_next(ProcessOutput& process) {
    for (; process.events.empty() && !process.pages.empty(); process.pages.pop_back()) {
      process.events = experiment_->read(*process.pages.back());
      std::erase_if(process.events, [&](const store::HistoryEvent& event) {
        return store::numbers_of(*known_, event.stored->attempt).contains(event.number) ||
               (!wants_copies(*choice_) && store::OutputEvent::decode(event.body()).is_copy);
      });
      if (is_forward_) std::ranges::reverse(process.events);
    }
    if (!process.events.empty())
      next_.emplace(process.events.back().time_ms, process.events.back().attempt);
  }

  const store::Experiment* experiment_;
  const OutputFilter* choice_;
  bool is_forward_;
  const store::RecordRanges* known_;
  /// By the attempt's index.
  std::map<std::size_t, ProcessOutput> processes_;
  /// The time and the attempt of each process's next event.
  std::set<std::pair<std::int64_t, std::size_t>> next_;
};

}  // namespace

std::vector<const store::EventPage*> output_pages(const store::Experiment& experiment,
                                                  const OutputFilter& choice) {
  std::vector<const store::EventPage*> pages;
  for (const store::EventPage& page : experiment.history().pages_of(store::EventGroup::output)) {
    const store::Attempt& attempt = experiment.attempts()[page.attempt];
    if (choice.rank.value_or(attempt.rank) == attempt.rank &&
        choice.attempt.value_or(attempt.number) == attempt.number &&
        (wants_copies(choice) || !page.has_only_copies())) {
      pages.push_back(&page);
    }
  }
  return pages;
}

void for_each_output(const store::Experiment& experiment, const OutputFilter& choice,
                     Direction direction, const store::RecordRanges& known,
                     const std::function<bool(const store::HistoryEvent&)>& use) {
  std::map<std::size_t, LaunchOutput> launches;
  for (const store::EventPage* page : output_pages(experiment, choice)) {
    if (page->is_within(known)) continue;
    launches
        .try_emplace(experiment.attempts()[page->attempt].launch_order, experiment, choice,
                     direction, known)
        .first->second.add(*page);
  }
  while (!launches.empty()) {
    const auto launch =
        direction == Direction::forward ? launches.begin() : std::prev(launches.end());
    if (!launches.extract(launch).mapped().read(use)) return;
  }
}

std::size_t count_output(const store::Experiment& experiment) {
  std::size_t count = 0;
  for (const store::EventPage& page : experiment.history().pages_of(store::EventGroup::output))
    count +=
        page.blocks.size() == 1 ? page.blocks.front().block->count : experiment.read(page).size();
  return count;
}

Json recent_output(const store::Experiment& experiment, std::size_t bytes_max) {
  Json::array_t pieces;
  std::size_t bytes = 0;
  bool is_cut = false;
  for_each_output(experiment, {}, Direction::backward, {}, [&](const store::HistoryEvent& event) {
    is_cut = bytes >= bytes_max;
    if (is_cut) return false;
    const store::Attempt& attempt = experiment.attempts()[event.attempt];
    const std::string text = experiment.data_of(event);
    bytes += text.size();
    pieces.push_back({{"attempt", attempt.number},
                      {"rank", attempt.rank},
                      {"stderr", store::OutputEvent::decode(event.body()).is_stderr},
                      {"text", text}});
    return true;
  });
  std::ranges::reverse(pieces);
  return {{"pieces", std::move(pieces)}, {"is_cut", is_cut}};
}

}  // namespace waypost::query
