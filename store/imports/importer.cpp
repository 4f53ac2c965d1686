#include "store/imports/importer.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <set>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/format_detection.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/read/metadata.hpp"
#include "store/secrets/redactor.hpp"
#include "store/write/bulk_writer.hpp"

namespace waypost::store::imports {
namespace {

class RecordingSink : public LogSink {
 public:
  RecordingSink(BulkWriter& recorder, const ImportedRange& share, std::int64_t start_ms)
      : recorder_(&recorder), share_(&share), time_ms_(start_ms) {}

  void add_row(const Row& row) override {
    // The file may have grown since it was first read.
    if (rows_ == share_->end_row) throw StopReplay();
    time_ms_ = row.time_ms.value_or(time_ms_);
    if (rows_++ < share_->first_row) return;
    recorder_->add_numbers(time_ms_, row.metrics, row.position);
    points += row.metrics.size();
    for (const Metric& metric : row.metrics) names.insert(checksum(metric.name));
  }

  std::uint64_t points = 0;
  std::set<std::uint64_t> names;

 private:
  BulkWriter* recorder_;
  const ImportedRange* share_;
  std::int64_t time_ms_;
  std::uint64_t rows_ = 0;
};

std::int64_t modified_ms(const Path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) throw_system_error("look up", file);
  return status.st_mtim.tv_sec * 1000;
}

Path folder_with(const Path& file) { return std::filesystem::weakly_canonical(file).parent_path(); }

/// What the files that began earlier hold.
Json records_before(const Experiment& experiment, std::int64_t start_ms) {
  Json saw = Json::object();
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.start_ms <= start_ms && attempt.role == Role::training)
      saw[attempt.id] = attempt.records.last();
  }
  return saw;
}

std::vector<LoggedRun> split_at(const std::vector<std::uint64_t>& restarts, LoggedRun whole) {
  std::vector<LoggedRun> runs;
  for (std::size_t part = 0; !restarts.empty() && part <= restarts.size(); ++part) {
    runs.emplace_back(part_of(
        whole.log, whole.digest.opening, part, part == 0 ? 0 : restarts[part - 1],
        part < restarts.size() ? restarts[part] : std::numeric_limits<std::uint64_t>::max()));
  }
  if (runs.empty()) runs.push_back(std::move(whole));
  return runs;
}

std::optional<LoggedRun> read_in_version_1(const LoggedRun& run) {
  if (!run.log.in_version_1) return run;
  try {
    const std::optional<SourceLog> log = run.log.in_version_1();
    return log ? std::optional<LoggedRun>(*log) : std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid) throw;
    return std::nullopt;
  }
}

void add_steps(StepsBySeries& steps, const StepsBySeries& more) {
  for (const auto& [id, one] : more) {
    const auto [place, is_new] = steps.emplace(id, one);
    if (is_new) continue;
    SeriesSteps& sum = place->second;
    sum = {std::min(sum.first, one.first), std::max(sum.last, one.last), sum.points + one.points};
  }
}

}  // namespace

struct Importer::Plan {
  Home home;
  /// It counts the trainings of a file or a folder from 1, for the name of a new experiment.
  std::size_t number = 1;
  /// What earlier launches have from this step on is set aside.
  std::optional<std::int64_t> rewind_from{};
};

const std::vector<std::string>& Importer::keys_beside(const Path& folder) {
  const auto [keys, is_new] = keys_beside_.try_emplace(folder);
  for (const std::string& name : is_new ? list_folder(folder) : std::vector<std::string>()) {
    try {
      const Path file = folder / name;
      const auto log = is_regular_file(file)
                           ? as_event_file(file, File::open_to_read(file).read_at(0, 64))
                           : std::nullopt;
      if (log)
        std::ranges::copy(matcher_.keys_opening_with(log->mark()),
                          std::back_inserter(keys->second));
    } catch (const std::exception&) {
      continue;  // It was not asked for.
    }
  }
  return keys->second;
}

std::vector<LoggedRun> Importer::runs_in(const SourceLog& log, Diagnostics& diagnostics) {
  LoggedRun whole(log);
  diagnostics = whole.digest.diagnostics;
  if (whole.digest.opening.empty()) return {};
  const std::vector<std::uint64_t> restarts = whole.digest.steps.restarts();
  std::optional<LoggedRun> old =
      matcher_.was_store_empty() ? std::nullopt : read_in_version_1(whole);
  if (!old || old->digest.opening.empty() ||
      (old->digest.whole == whole.digest.whole && restarts.empty()))
    return split_at(restarts, std::move(whole));
  const bool is_events = log.format == Format::event_file;
  const std::optional<Home> home =
      matcher_
          .find(*old, is_events ? keys_beside(folder_with(log.file)) : std::vector<std::string>())
          .home;
  if (!home || !home->is_of_version_1) return split_at(restarts, std::move(whole));
  // Its experiment keeps the meaning that it was stored with, and all the rows that it has.
  std::vector<std::uint64_t> later = restarts.empty() ? restarts : old->digest.steps.restarts();
  std::erase_if(later, [&](std::uint64_t row) { return row < home->first_row; });
  if (old->digest.whole != whole.digest.whole || later.size() < restarts.size()) {
    diagnostics.warnings.push_back(concat(
        log.file, ": an earlier release read it differently into ", home->key,
        ", which stays so; to read it anew, first run `waypost gc --delete ", home->key, "`"));
  }
  return split_at(later, std::move(*old));
}

void Importer::join_folder(const LoggedRun& run, Plan& plan, Diagnostics& diagnostics) {
  FolderTraining& training = trainings_[folder_with(run.log.file)];
  const StepsBySeries steps = run.digest.steps.series();
  const std::int64_t start_ms = run.digest.start_ms.value_or(training.start_ms);
  const bool is_later = start_ms >= training.start_ms;
  const Sequel sequel = is_later ? Sequel(training.steps, steps) : Sequel(steps, training.steps);
  if (plan.home.key.empty() && training.number > 0 && plan.number == 1) {
    if (!sequel.is_restart) plan.home.key = training.key;
    if (is_later) plan.rewind_from = sequel.repeats_from;
    if (plan.rewind_from && !run.digest.purged_from) {
      diagnostics.warnings.push_back(concat(run.log.file, ": it resumes at step ",
                                            *plan.rewind_from,
                                            ", and hides what earlier files have from there on"));
    }
    if (sequel.is_restart) {
      diagnostics.warnings.push_back(concat(
          run.log.file, ": it starts again from the first step, so it is another experiment"));
    }
  }
  if (run.digest.purged_from > 0) plan.rewind_from = run.digest.purged_from;
  if (plan.home.key.empty()) plan.home.key = matcher_.new_key(run.digest);
  if (plan.home.key != training.key) training = {plan.home.key, {}, start_ms, training.number + 1};
  add_steps(training.steps, steps);
  plan.number = training.number;
}

Importer::Plan Importer::plan_for(const LoggedRun& run, std::size_t part,
                                  Diagnostics& diagnostics) {
  const bool is_events = run.log.format == Format::event_file;
  const RunMatcher::Result found = matcher_.find(
      run, is_events ? keys_beside(folder_with(run.log.file)) : std::vector<std::string>());
  Plan plan{.home = found.home.value_or(Home{}), .number = part + 1};
  if (is_events) join_folder(run, plan, diagnostics);
  if (plan.home.key.empty()) plan.home.key = matcher_.new_key(run.digest);
  if (!found.home && !found.lookalike.empty()) {
    diagnostics.warnings.push_back(concat(run.log.file, ": its points agree with those of ",
                                          found.lookalike,
                                          ", but that is of another log, so the two "
                                          "are kept apart"));
  }
  matcher_.claim(plan.home.key, run);
  return plan;
}

Diagnostics Importer::convert(const SourceLog& log, const Labels& labels,
                              const std::function<void(const Converted&)>& merge) {
  Diagnostics diagnostics;
  const std::vector<LoggedRun> runs = runs_in(log, diagnostics);
  if (runs.size() > 1) {
    diagnostics.warnings.push_back(concat(log.file,
                                          ": its steps start again from the first, so it is ",
                                          runs.size(), " experiments"));
  }
  for (std::size_t part = 0; part < runs.size(); ++part) {
    const LoggedRun& run = runs[part];
    if (const std::string& said = run.digest.steps.repetition(); !said.empty())
      diagnostics.warnings.push_back(concat(log.file, ": ", said));
    const Plan plan = plan_for(run, part, diagnostics);
    const TempFolder scratch;
    merge(plan.home.has_it_all ? Converted{.key = plan.home.key}
                               : record(run, plan, labels, scratch));
  }
  return diagnostics;
}

Converted Importer::record(const LoggedRun& run, const Plan& plan, const Labels& labels,
                           const TempFolder& scratch) const {
  const auto& [log, digest, location] = run;
  const Home& home = plan.home;
  Converted converted{.key = home.key};
  std::optional<Experiment> resident;
  if (store_->has(home.key)) resident.emplace(store_->folder_of(home.key));
  std::uint64_t number = 1;
  for (const Attempt& one : resident ? resident->attempts() : std::vector<Attempt>())
    number = std::max(number, one.number + 1);
  const std::string attempt = concat(zero_padded(number, 6), "-t0-", digest.whole.substr(0, 12));
  const AttemptStart start{.launch = home.launch.empty() ? attempt : home.launch,
                           .after = home.after,
                           .project = labels.project,
                           .source = std::string(name_of(log.format))};
  const std::int64_t start_ms = digest.start_ms.value_or(modified_ms(log.file));
  converted.folder = scratch.make(home.key);
  write_creation_record(converted.folder,
                        resident ? resident->origin()
                                 : CreationRecord{.token = content_hash("import " + home.key),
                                                  .created_ms = start_ms,
                                                  .creator = start});
  BulkWriter recorder(converted.folder, attempt, start, start_ms);
  const std::string name =
      plan.number == 1 ? labels.name : concat(labels.name, "-run", plan.number);
  if (!resident) recorder.add_event(start_ms, EventKind::name, {{"name", name}});
  if (!resident && !labels.tags.empty())
    recorder.add_event(start_ms, EventKind::tags, {{"tags", labels.tags}});
  if (!digest.params.empty()) {
    Json event = params_event(digest.params);
    Redactor().redact_json(event);
    recorder.add_event(start_ms, EventKind::params, event);
  }
  if (resident && plan.rewind_from && home.first_row == 0)
    recorder.add_event(
        start_ms, EventKind::rewind,
        {{"step", *plan.rewind_from - 1}, {"saw", records_before(*resident, start_ms)}});
  const ImportedRange share{digest.opening, digest.whole, location,
                            home.first_row, digest.rows,  digest.is_unended};
  recorder.add_event(start_ms, EventKind::import, share.to_json());
  RecordingSink sink(recorder, share, start_ms);
  replay_until_enough(log, sink);
  recorder.end(start_ms, State::finished);
  converted.points = sink.points;
  converted.metrics = sink.names.size();
  return converted;
}

}  // namespace waypost::store::imports
