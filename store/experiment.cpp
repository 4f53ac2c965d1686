#include "store/experiment.hpp"

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "store/document.hpp"
#include "store/naming.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

std::span<const Piece> pieces_of(const History& history, const SeriesKey& key) {
  const auto found = history.series.find(key);
  return found == history.series.end() ? std::span<const Piece>() : found->second;
}

/// The attempts that own a checkpoint, and the launches that another saw, with no record here.
std::set<std::string> missing_attempts(const History& history,
                                       const std::vector<std::string>& checkpoints) {
  std::set<std::string> missing;
  for (const std::string& name : checkpoints) {
    if (parse_attempt_id(owner_of(name))) missing.emplace(owner_of(name));
  }
  for (const Attempt& attempt : history.attempts)
    missing.insert(attempt.start.after.begin(), attempt.start.after.end());
  for (const Attempt& attempt : history.attempts) {
    missing.erase(attempt.id);
    missing.erase(attempt.start.launch);
  }
  return missing;
}

}  // namespace

Json to_json(const Origin& origin) {
  return {{"created", origin.created_ms},
          {"mode", name_of(origin.mode)},
          {"creator", parse_stored_json(encode_start(origin.creator))},
          {"creator_rank", origin.creator_rank}};
}

Origin origin_from_json(const Json& json) {
  return {.token = json.at("token"),
          .created_ms = json.at("created"),
          .mode = parse_mode(json.at("mode").get<std::string>()),
          .creator = decode_start(json.at("creator")),
          .creator_rank = json.at("creator_rank")};
}

void refuse_newer_experiment(const Path& folder) {
  try {
    read_document(folder / experiment_document);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
  }
}

Experiment::Experiment(Path folder) : folder_(std::move(folder)) {
  std::string origin_problem;
  try {
    origin_ = origin_from_json(read_document(folder_ / experiment_document));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format || !is_present(folder_)) throw;
    origin_problem = error.what();
  }
  // Listed first: an attempt has records before it has a checkpoint.
  const std::vector<std::string> checkpoints = list_folder(folder_ / checkpoints_folder);
  first_ = std::make_unique<View>(folder_);
  problems_ = history().problems;
  for (const std::string& name : missing_attempts(history(), checkpoints)) {
    problems_.push_back(concat("all records of ", printable(name),
                               " are missing; if this folder is a copy, copy it again"));
  }
  if (origin_problem.empty()) return;
  problems_.push_back(origin_problem);
  if (!attempts().empty()) {
    origin_.creator = attempts().front().start;
    origin_.created_ms = attempts().front().start_ms;
  }
}

std::int64_t Experiment::last_seen_ms() const {
  std::int64_t last = origin_.created_ms;
  for (const Attempt& attempt : attempts()) last = std::max(last, attempt.last_seen_ms);
  return last;
}

template <typename Read>
auto Experiment::with_files_present(Read read) {
  constexpr int tries_max = 10;
  for (int tries = 1;; ++tries) {
    try {
      return read(newer_ ? *newer_ : *first_);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::not_found || tries == tries_max || !is_present(folder_)) throw;
    }
    newer_ = std::make_unique<View>(folder_);
  }
}

void Experiment::restrict_to_first_view(std::vector<Point>& points, const History& newer) const {
  std::erase_if(points, [&](const Point& point) {
    const Attempt* const attempt = history().find_attempt(newer.attempts[point.attempt].id);
    return attempt == nullptr || !attempt->records.contains(point.record);
  });
  for (Point& point : points) {
    point.attempt =
        static_cast<std::uint32_t>(history().attempt_index.at(newer.attempts[point.attempt].id));
  }
}

std::vector<Point> Experiment::points(const SeriesKey& key) {
  return with_files_present([&](View& view) {
    std::vector<Point> points =
        SeriesReader(view.catalog, view.history, problems_).points(pieces_of(view.history, key));
    if (&view != first_.get()) restrict_to_first_view(points, view.history);
    return points;
  });
}

Curve Experiment::curve(const SeriesKey& key) {
  return with_files_present([&](View& view) {
    return SeriesReader(view.catalog, view.history, problems_).curve(pieces_of(view.history, key));
  });
}

std::string Experiment::data_of(const HistoryEvent& event) {
  if (event.blob == 0) return {};
  return with_files_present([&](View& view) {
    for (const HistoryEvent& same : view.history.events) {
      if (same.number == event.number &&
          view.history.attempts[same.attempt].id == attempts()[event.attempt].id) {
        return std::string(view.catalog.blob(*same.source, same.blob));
      }
    }
    throw Error(ErrorKind::damaged, concat("record ", event.number, " is gone from ", folder_));
  });
}

}  // namespace waypost::store
