#include "store/read/experiment.hpp"

#include <algorithm>
#include <set>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/read/labels.hpp"

namespace waypost::store {
namespace {

/// Returns the ids of attempts that own a checkpoint, and of launches that another saw, of which
/// this copy has no record at all. Gaps in record numbers cannot show these.
std::set<std::string> missing_attempts(const History& history, const SegmentSet& segments) {
  std::set<std::string> missing;
  if (segments.is_sample()) return missing;
  for (const std::string& name : segments.checkpoint_names()) {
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

/// `waypost run` creates the experiment before its program can name a project, so the first
/// training attempt counts as the creator.
void credit_first_program(CreationRecord& creation, const std::vector<Attempt>& attempts) {
  const auto program = std::ranges::find_if(
      attempts, [&](const Attempt& attempt) { return attempt.role == Role::training; });
  if (program == attempts.end()) return;
  const AttemptStart wrapper = std::exchange(creation.creator, program->start);
  creation.creator_rank = program->rank;
  if (creation.creator.project.empty()) creation.creator.project = wrapper.project;
  if (creation.creator.workspace.empty()) creation.creator.workspace = wrapper.workspace;
}

}  // namespace

void refuse_newer_experiment(const Path& folder) {
  try {
    read_document(folder / experiment_document);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format) throw;
  }
}

Experiment::Experiment(Path folder, const std::optional<RankSample>& sample, Values values)
    : folder_(std::move(folder)), segments_(std::make_unique<SegmentSet>(folder_, values)) {
  refresh(sample);
}

void Experiment::refresh(const std::optional<RankSample>& sample) {
  const TextBlocks known = history_ ? std::move(history_->text_blocks) : TextBlocks();
  history_.reset();
  creation_ = {};
  mask_output_ = nullptr;
  mask_body_ = nullptr;
  std::string creation_problem;
  try {
    creation_ = creation_record_from_json(read_document(folder_ / experiment_document));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::newer_format || !is_present(folder_)) throw;
    creation_problem = error.what();
  }
  segments_->refresh(sample);
  history_ = std::make_unique<History>(*segments_, known);
  problems_ = history().problems;
  for (const std::string& name : missing_attempts(history(), *segments_)) {
    problems_.push_back(concat("all records of ", escape_controls(name),
                               " are missing; if this folder is a copy, copy it again"));
  }
  if (creation_.creator.is_wrapper) credit_first_program(creation_, attempts());
  if (!creation_problem.empty()) problems_.push_back(creation_problem);
  if (!creation_problem.empty() && !attempts().empty()) {
    const auto first = std::ranges::find(attempts(), false, &Attempt::is_maintenance);
    const Attempt& creator = first == attempts().end() ? attempts().front() : *first;
    creation_.creator = creator.start;
    creation_.created_ms = creator.start_ms;
  }
  for (const EditEvent& edit : edits_of(history()))
    creation_.creator.project = edit.project.value_or(creation_.creator.project);
}

void Experiment::read_last_launch() {
  if (!is_sample()) return;
  std::size_t last = 0;
  for (const Attempt& attempt : attempts()) {
    if (attempt.role == Role::training) last = attempt.launch_order;
  }
  refresh(sample_from_launch({}, attempts(), last));
}

bool Experiment::has_only_wrappers() const {
  return creation_.creator.is_wrapper &&
         std::ranges::all_of(attempts(), [](const Attempt& attempt) {
           return attempt.start.is_wrapper || attempt.is_maintenance();
         });
}

bool Experiment::is_disabled() const {
  return has_only_wrappers() &&
         std::ranges::count(history().events, EventKind::disabled, &HistoryEvent::kind) > 0;
}

std::int64_t Experiment::last_seen_ms() const {
  std::int64_t last = creation_.created_ms;
  for (const Attempt& attempt : attempts()) last = std::max(last, attempt.last_seen_ms);
  return last;
}

std::uint64_t Experiment::omitted_records() const {
  std::uint64_t count = 0;
  for (const Attempt& attempt : attempts()) count += attempt.omitted.count();
  return count;
}

SeriesCursor Experiment::cursor(const SeriesKey& key, SeriesCursor::Skip skip) {
  const auto found = history().series.find(key);
  const auto chunks = found == history().series.end() ? std::span<const ChunkRef>() : found->second;
  return {segments(), history(), chunks, problems_, std::move(skip)};
}

void Experiment::add_problem(std::string problem) const {
  if (std::ranges::count(problems_, problem) == 0) problems_.push_back(std::move(problem));
}

std::vector<HistoryEvent> Experiment::read(const EventPage& page) const {
  std::vector<HistoryEvent> events;
  for (const auto& [source, block] : page.blocks) {
    try {
      const auto unpacked =
          std::make_shared<const std::vector<Event>>(segments().unpack(*source, *block));
      // Lines of output nearly all have the same body, which is then parsed once.
      const Event* previous = nullptr;
      std::shared_ptr<const Json> body;
      for (const Event& event : *unpacked) {
        if (previous == nullptr || previous->json != event.json)
          body = std::make_shared<const Json>(parse_stored_json(event.json));
        previous = &event;
        events.push_back({page.attempt, event.number, event.time_ms, parse_event_kind(event.kind),
                          body, &event, &event, source, unpacked});
      }
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::not_found || lacks_descriptors(error)) throw;
      add_problem(error.what());
    } catch (const Json::exception& error) {
      add_problem(concat("a record of ", source->name, " is malformed: ", error.what()));
    }
  }
  if (page.blocks.size() > 1) {
    std::ranges::stable_sort(events, {}, &HistoryEvent::number);
    events.erase(std::ranges::unique(events, {}, &HistoryEvent::number).begin(), events.end());
  }
  for (HistoryEvent& event : events) {
    history().apply_redaction(event);
    if (mask_body_) event.parsed = std::make_shared<const Json>(mask_body_(event));
  }
  return events;
}

RecordRanges Experiment::records() const {
  RecordRanges all;
  for (const Attempt& attempt : attempts()) all[attempt.id] = attempt.records;
  return all;
}

std::string Experiment::data_of(const HistoryEvent& event) const {
  std::string data = segments().data(*event.source, *event.holder);
  return mask_output_ && event.kind == EventKind::output ? mask_output_(std::move(data)) : data;
}

void Experiment::mask_text(std::function<std::string(std::string)> mask) {
  History& history = *history_;
  for (auto& [value, text] : history.texts) text = mask(text);
  for (Attempt& attempt : history.attempts) attempt.error = mask(attempt.error);
  history.status.error = mask(history.status.error);
  mask_output_ = std::move(mask);
}

void Experiment::replace_bodies(std::function<Json(const HistoryEvent&)> body_of) {
  for (HistoryEvent& event : history_->events)
    event.parsed = std::make_shared<const Json>(body_of(event));
  mask_body_ = std::move(body_of);
}

Experiment& refresh_or_open(std::optional<Experiment>& experiment, const Path& folder,
                            const std::optional<RankSample>& sample, Values values) {
  std::optional<Experiment> earlier = std::exchange(experiment, std::nullopt);
  if (!earlier) return experiment.emplace(folder, sample, values);
  earlier->refresh(sample);
  return experiment.emplace(std::move(*earlier));
}

std::vector<std::string> gaps_of(const Experiment& experiment) {
  std::vector<std::string> gaps = experiment.problems();
  if (experiment.omitted_records() > 0) {
    gaps.push_back(
        concat("this copy lacks ", pluralize(experiment.omitted_records(), "record"),
               " that `waypost bundle --unsent` left out; import a bundle that has them"));
  }
  return gaps;
}

void require_whole(const Experiment& experiment, std::string_view cure) {
  const std::vector<std::string> gaps = gaps_of(experiment);
  if (gaps.empty()) return;
  const bool is_unreadable =
      std::ranges::any_of(experiment.segment_files(), &SegmentSet::SegmentFile::is_unreadable);
  throw Error(is_unreadable ? ErrorKind::io : ErrorKind::damaged,
              concat("only a part of ", experiment_label(experiment),
                     " can be read: ", gaps.front(), "; ", cure));
}

}  // namespace waypost::store
