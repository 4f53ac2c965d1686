#include "tools/query/console.hpp"

#include <algorithm>
#include <tuple>

namespace waypost::query {

std::vector<const store::HistoryEvent*> output_events(const store::Experiment& experiment,
                                                      const OutputFilter& choice) {
  const std::vector<store::Attempt>& attempts = experiment.attempts();
  std::vector<std::tuple<std::size_t, std::int64_t, const store::HistoryEvent*>> placed;
  // A clock that is set back must not reorder one process's lines.
  std::vector<std::int64_t> latest_ms(attempts.size());
  for (const store::HistoryEvent& event : experiment.history().events) {
    const store::Attempt& attempt = attempts[event.attempt];
    if (event.kind != store::EventKind::output ||
        choice.rank.value_or(attempt.rank) != attempt.rank ||
        choice.attempt.value_or(attempt.number) != attempt.number) {
      continue;
    }
    if (store::OutputEvent::decode(event.body).is_copy && !choice.rank && !choice.attempt) continue;
    latest_ms[event.attempt] = std::max(latest_ms[event.attempt], event.time_ms);
    placed.emplace_back(attempt.launch_order, latest_ms[event.attempt], &event);
  }
  std::ranges::sort(placed);
  std::vector<const store::HistoryEvent*> events;
  events.reserve(placed.size());
  for (const auto& [launch, time_ms, event] : placed) events.push_back(event);
  return events;
}

Json recent_output(const store::Experiment& experiment, std::size_t bytes_max) {
  std::vector<const store::HistoryEvent*> events = output_events(experiment);
  Json::array_t pieces;
  for (std::size_t bytes = 0; !events.empty() && bytes < bytes_max; events.pop_back()) {
    const store::HistoryEvent& event = *events.back();
    const store::Attempt& attempt = experiment.attempts()[event.attempt];
    const std::string text = experiment.data_of(event);
    bytes += text.size();
    pieces.push_back({{"attempt", attempt.number},
                      {"rank", attempt.rank},
                      {"stderr", store::OutputEvent::decode(event.body).is_stderr},
                      {"text", text}});
  }
  std::ranges::reverse(pieces);
  return {{"pieces", std::move(pieces)}, {"is_cut", !events.empty()}};
}

}  // namespace waypost::query
