#include "store/restarts.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/column_codec.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

/// A series' name and context, over all ranks.
using SeriesName = std::pair<std::string_view, std::string_view>;

/// What one or several launches logged of a series, counting only points with ordered steps.
struct Stretch {
  void add(const Stretch& other) {
    if (points == 0) first_launch = other.first_launch;
    if (points == 0 || other.first->frame->step_min < first->frame->step_min) first = other.first;
    points += other.points;
  }

  std::uint64_t points = 0;
  /// The piece with the lowest step.
  const Piece* first = nullptr;
  std::size_t first_launch = 0;
};

struct Launch {
  std::vector<Attempt*> attempts;
  std::map<SeriesName, Stretch> series;
  std::map<std::string_view, const Json*> parameters;
  bool has_rewind = false;
  bool has_resumed = false;
  /// The attempt whose checkpoint it resumed from, if `resume` named one that is known here.
  const Attempt* resumed_from = nullptr;
  /// Which launches were superseded once this one had had its say.
  std::vector<bool> superseded_after;
};

void note_launch_event(Launch& launch, const HistoryEvent& event, const History& history) {
  if (event.kind == "rewind") {
    launch.has_rewind = true;
    launch.has_resumed |= optional_field<std::int64_t>(event.body, "step") > 0;
    if (const std::string from = event.body.value("from", ""); !from.empty())
      launch.resumed_from = history.find_attempt(owner_of(from));
  } else if (event.kind == "params") {
    for (const Json& entry : event.body.at("values")) {
      if (is_auto_logged(entry)) continue;
      launch.parameters[entry.at("name").get_ref<const std::string&>()] = &entry.at("value");
    }
  }
}

/// By launch order. Only training launches have series and parameters here.
std::vector<Launch> gather_launches(History& history) {
  std::vector<Launch> launches(history.attempts.back().launch_order + 1);
  for (Attempt& attempt : history.attempts)
    launches[attempt.launch_order].attempts.push_back(&attempt);
  for (const HistoryEvent& event : history.events) {
    const Attempt& attempt = history.attempts[event.attempt];
    if (attempt.role == Role::training)
      note_launch_event(launches[attempt.launch_order], event, history);
  }
  for (const auto& [key, pieces] : history.series) {
    for (const Piece& piece : pieces) {
      const Attempt& attempt = history.attempts[piece.attempt];
      if (attempt.role != Role::training || !has_ordered_steps(*piece.frame)) continue;
      launches[attempt.launch_order].series[{key.name, key.context}].add(
          {piece.frame->count, &piece, attempt.launch_order});
    }
  }
  return launches;
}

class RestartFinder {
 public:
  RestartFinder(History& history, Catalog& catalog)
      : history_(&history),
        catalog_(&catalog),
        launches_(gather_launches(history)),
        superseded_(launches_.size()) {}

  void apply() {
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      Launch& launch = launches_[index];
      if (launch.resumed_from != nullptr && launch.attempts.front()->has_results)
        return_to(launch.resumed_from->launch_order, index);
      if (const std::optional<std::size_t> first = first_displaced_by(index))
        supersede(*first, index);
      launch.superseded_after = superseded_;
    }
    for (std::size_t index = 0; index < launches_.size(); ++index) {
      if (!superseded_[index]) continue;
      for (Attempt* attempt : launches_[index].attempts) attempt->is_superseded = true;
      if (launches_[index].series.empty()) continue;
      history_->forks.push_back(
          concat("attempt ", launches_[index].attempts.front()->id,
                 " is set aside with its parameters and points, since another launch trained from "
                 "the first step under the same key; `waypost export --all` has them"));
    }
  }

 private:
  /// A launch that resumes from a superseded one brings that run back, in place of those between.
  void return_to(std::size_t resumed, std::size_t index) {
    if (resumed >= index || !superseded_[resumed]) return;
    superseded_ = launches_[resumed].superseded_after;
    for (std::size_t other = resumed; other < index; ++other) superseded_[other] = other != resumed;
  }

  void supersede(std::size_t first, std::size_t index) {
    const Attempt& later = *launches_[index].attempts.front();
    const Attempt& earlier = *launches_[first].attempts.front();
    history_->restarts[later.id] = earlier.start.launch;
    // Of two jobs that ran at once, the one that went on for longer is the run.
    const bool is_outlived = later.is_over && !earlier.is_obsolete && earlier.has_outlived(later);
    superseded_[index] = is_outlived;
    for (std::size_t other = first; other < index && !is_outlived; ++other)
      superseded_[other] = true;
  }

  /// The earliest launch whose training the one at `index` began again.
  std::optional<std::size_t> first_displaced_by(std::size_t index) {
    const Launch& launch = launches_[index];
    if (const std::optional<std::size_t> noted = noted_by_bundle(index)) return noted;
    if (launch.has_resumed || launch.series.empty() ||
        !launch.attempts.front()->start.source.empty()) {
      return std::nullopt;
    }
    std::map<SeriesName, Stretch> earlier;
    std::map<std::string_view, const Json*> parameters;
    std::uint64_t longest = 0;
    for (std::size_t other = 0; other < index; ++other) {
      if (superseded_[other]) continue;
      // Without all of its records, nobody can tell what its first step was.
      if (!std::ranges::all_of(launches_[other].attempts, &Attempt::is_whole)) return std::nullopt;
      for (const auto& [name, value] : launches_[other].parameters) parameters[name] = value;
      for (const auto& [name, stretch] : launches_[other].series) {
        earlier[name].add(stretch);
        longest = std::max(longest, earlier[name].points);
      }
    }
    const bool has_changed = std::ranges::any_of(launch.parameters, [&](const auto& entry) {
      const auto before = parameters.find(entry.first);
      return before != parameters.end() && *before->second != *entry.second;
    });
    for (const auto& [name, stretch] : launch.series) {
      const Stretch& before = earlier[name];
      // With the same parameters, a rewind does all that is needed, and one point is a correction.
      const bool is_another_run = has_changed || (!launch.has_rewind && stretch.points > 1);
      const bool is_main_series = before.points > 0 && 2 * before.points >= longest;
      if (is_another_run && is_main_series && begins_no_later(*stretch.first, *before.first))
        return before.first_launch;
    }
    return std::nullopt;
  }

  /// A bundle may leave out the very points that showed the restart.
  [[nodiscard]] std::optional<std::size_t> noted_by_bundle(std::size_t index) const {
    for (const Attempt* attempt : launches_[index].attempts) {
      const auto said = catalog_->note().attempts.find(attempt->id);
      if (said == catalog_->note().attempts.end()) continue;
      for (std::size_t other = 0; other < index; ++other) {
        if (launches_[other].attempts.front()->start.launch == said->second.restarts) return other;
      }
    }
    return std::nullopt;
  }

  /// Some programs count their steps from 0 in every epoch, and then the epoch decides.
  bool begins_no_later(const Piece& later, const Piece& earlier) {
    if (later.frame->step_min > earlier.frame->step_min) return false;
    if ((later.frame->layout.flags & earlier.frame->layout.flags & has_epoch) == 0) return true;
    try {
      return first_epoch_of(later) <= first_epoch_of(earlier);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      return false;  // Whoever reads the series reports the damage.
    }
  }

  double first_epoch_of(const Piece& piece) {
    std::vector<double> epochs(piece.frame->count);
    decode_column(catalog_->column(*piece.source, *piece.frame, Frame::epochs), epochs);
    return epochs.empty() ? 0 : epochs.front();
  }

  History* history_;
  Catalog* catalog_;
  std::vector<Launch> launches_;
  std::vector<bool> superseded_;
};

}  // namespace

void apply_restarts(History& history, Catalog& catalog) {
  const auto first = std::ranges::find(history.attempts, Role::training, &Attempt::role);
  const bool has_several = std::any_of(first, history.attempts.end(), [&](const Attempt& other) {
    return other.role == Role::training && other.launch_order != first->launch_order;
  });
  if (has_several) RestartFinder(history, catalog).apply();
}

}  // namespace waypost::store
