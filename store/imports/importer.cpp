#include "store/imports/importer.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <limits>
#include <set>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/read/metadata.hpp"
#include "store/secrets/redactor.hpp"
#include "store/write/bulk_writer.hpp"

namespace waypost::store::imports {
namespace {

/// Writes one record for each row of the range, and counts them in `converted`. A row without a
/// time gets that of the row before it, or `time_ms`.
void write_rows(const SourceLog& log, const ImportedRange& range, std::int64_t time_ms,
                BulkWriter& writer, ConvertedRun& converted) {
  std::uint64_t rows = 0;
  std::set<std::uint64_t> names;
  replay_each_row(log, [&](const Row& row) {
    // The file may have grown since it was first read.
    if (rows == range.end_row) throw StopReplay();
    time_ms = row.time_ms.value_or(time_ms);
    if (rows++ < range.first_row) return;
    writer.add_numbers(time_ms, row.metrics, row.position);
    converted.points += row.metrics.size();
    for (const Metric& metric : row.metrics) names.insert(checksum(metric.name));
  });
  converted.metrics = names.size();
}

std::int64_t modified_ms(const Path& file) {
  struct stat status{};
  if (::stat(file.c_str(), &status) != 0) throw_system_error("look up", file);
  return status.st_mtim.tv_sec * 1000;
}

Path folder_with(const Path& file) { return std::filesystem::weakly_canonical(file).parent_path(); }

/// Returns the `saw` of a rewind: the last record of each attempt that began by `start_ms`. A
/// rewind hides only those records, so files may be imported in any order.
std::map<std::string, std::uint64_t> records_before(const Experiment& experiment,
                                                    std::int64_t start_ms) {
  std::map<std::string, std::uint64_t> saw;
  for (const Attempt& attempt : experiment.attempts()) {
    if (attempt.start_ms <= start_ms && attempt.role == Role::training)
      saw[attempt.id] = attempt.records.last();
  }
  return saw;
}

std::vector<LoggedRun> split_at(const std::vector<std::uint64_t>& restarts, LoggedRun entire) {
  std::vector<LoggedRun> runs;
  for (std::size_t part = 0; !restarts.empty() && part <= restarts.size(); ++part) {
    runs.emplace_back(part_of(
        entire.log, entire.digest.prefix_hash, part, part == 0 ? 0 : restarts[part - 1],
        part < restarts.size() ? restarts[part] : std::numeric_limits<std::uint64_t>::max()));
  }
  if (runs.empty()) runs.push_back(std::move(entire));
  return runs;
}

/// Returns nothing if format version 1 would have refused the file.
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
  ImportTarget target;
  /// Counts the trainings of a file or a folder from 1, for the name of a new experiment.
  std::size_t number = 1;
  /// The points that earlier launches have from this step on are hidden.
  std::optional<std::int64_t> rewind_from{};
};

const std::set<std::string>& Importer::keys_beside(const Path& folder) {
  const auto [keys, is_new] = keys_beside_.try_emplace(folder);
  for (const std::string& name : is_new ? list_folder(folder) : std::vector<std::string>()) {
    try {
      const Path file = folder / name;
      if (!is_regular_file(file)) continue;
      if (const auto log = as_event_file(file, File::open_to_read(file).read_at(0, 64)))
        keys->second.merge(matcher_.keys_with_prefix(log->prefix_hash()));
    } catch (const std::exception&) {
      continue;  // The user did not name this file, so its faults are not reported.
    }
  }
  return keys->second;
}

RunMatcher::Result Importer::find_stored(const LoggedRun& run) {
  if (!is_event_file(run.log)) return matcher_.find(run);
  return matcher_.find(run, keys_beside(folder_with(run.log.file)));
}

std::vector<LoggedRun> Importer::runs_in(const SourceLog& log, Diagnostics& diagnostics) {
  LoggedRun entire(log);
  diagnostics = entire.digest.diagnostics;
  if (entire.digest.prefix_hash.empty()) return {};
  const std::vector<std::uint64_t> restarts = entire.digest.steps.restarts();
  std::optional<LoggedRun> old =
      matcher_.may_be_of_version_1(entire) ? read_in_version_1(entire) : std::nullopt;
  if (!old || old->digest.prefix_hash.empty() ||
      (old->digest.full_hash == entire.digest.full_hash && restarts.empty()))
    return split_at(restarts, std::move(entire));
  const std::optional<ImportTarget> target = find_stored(*old).target;
  if (!target || !target->is_of_version_1) return split_at(restarts, std::move(entire));
  // The experiment keeps the roles that its columns were stored with, and all the rows that it has.
  // Only restarts after those rows begin new experiments.
  std::vector<std::uint64_t> later = restarts.empty() ? restarts : old->digest.steps.restarts();
  std::erase_if(later, [&](std::uint64_t row) { return row < target->first_row; });
  if (old->digest.full_hash != entire.digest.full_hash || later.size() < restarts.size()) {
    diagnostics.warn(
        log.file, "an earlier release imported it differently, as ", target->key,
        ", which is left as it is; to import it afresh, first run `waypost gc --delete ",
        target->key, "`");
  }
  return split_at(later, std::move(*old));
}

void Importer::join_folder(const LoggedRun& run, Plan& plan, Diagnostics& diagnostics) {
  FolderTraining& training = trainings_[folder_with(run.log.file)];
  const StepsBySeries steps = run.digest.steps.series();
  const std::int64_t start_ms = run.digest.start_ms.value_or(training.start_ms);
  const bool is_later = start_ms >= training.start_ms;
  const Continuation continuation =
      is_later ? Continuation(training.steps, steps) : Continuation(steps, training.steps);
  if (plan.target.key.empty() && training.number > 0 && plan.number == 1) {
    if (!continuation.is_restart) plan.target.key = training.key;
    if (is_later) plan.rewind_from = continuation.repeats_from;
    if (plan.rewind_from && !run.digest.purged_from) {
      diagnostics.warn(run.log.file, "it resumes at step ", *plan.rewind_from,
                       ", so the points of earlier files are hidden from that step on");
    }
    if (continuation.is_restart) {
      diagnostics.warn(run.log.file,
                       "it starts again from the first step, so it becomes another experiment");
    }
  }
  if (run.digest.purged_from > 0) plan.rewind_from = run.digest.purged_from;
  if (plan.target.key.empty()) plan.target.key = matcher_.new_key(run.digest);
  if (plan.target.key != training.key)
    training = {plan.target.key, {}, start_ms, training.number + 1};
  add_steps(training.steps, steps);
  plan.number = training.number;
}

Importer::Plan Importer::plan_for(const LoggedRun& run, std::size_t part,
                                  Diagnostics& diagnostics) {
  const RunMatcher::Result found = find_stored(run);
  Plan plan{.target = found.target.value_or(ImportTarget{}), .number = part + 1};
  if (is_event_file(run.log)) join_folder(run, plan, diagnostics);
  if (plan.target.key.empty()) plan.target.key = matcher_.new_key(run.digest);
  if (!found.target && !found.lookalike.empty()) {
    diagnostics.warn(run.log.file, "its points agree with those of ", found.lookalike,
                     ", but that experiment came from another log, so the two are kept apart");
  }
  matcher_.claim(plan.target.key, run);
  return plan;
}

Diagnostics Importer::convert(const SourceLog& log, const Labels& labels,
                              const std::function<void(const ConvertedRun&)>& merge) {
  Diagnostics diagnostics;
  const std::vector<LoggedRun> runs = runs_in(log, diagnostics);
  if (runs.size() > 1) {
    diagnostics.warn(log.file, "its steps start again from the first, so it becomes ", runs.size(),
                     " experiments");
  }
  for (std::size_t part = 0; part < runs.size(); ++part) {
    const LoggedRun& run = runs[part];
    if (const std::string& message = run.digest.steps.repetition(); !message.empty())
      diagnostics.warn(log.file, message);
    const Plan plan = plan_for(run, part, diagnostics);
    const TempFolder temp;
    merge(plan.target.is_up_to_date ? ConvertedRun{.key = plan.target.key}
                                    : record(run, plan, labels, temp));
  }
  return diagnostics;
}

ConvertedRun Importer::record(const LoggedRun& run, const Plan& plan, const Labels& labels,
                              const TempFolder& temp) const {
  const auto& [log, digest, location] = run;
  const ImportTarget& target = plan.target;
  ConvertedRun converted{.key = target.key};
  std::optional<Experiment> existing;
  if (store_->has(target.key)) existing.emplace(store_->folder_of(target.key));
  std::uint64_t number = 1;
  for (const Attempt& one : existing ? existing->attempts() : std::vector<Attempt>())
    number = std::max(number, one.number + 1);
  // The attempt's id and the creation token are not random, so that two imports of one log make the
  // same attempt of the same experiment.
  const std::string attempt =
      concat(zero_padded(number, 6), "-t0-", digest.full_hash.substr(0, 12));
  const AttemptStart start{.launch = target.launch.empty() ? attempt : target.launch,
                           .after = target.after,
                           .project = labels.project,
                           .source = std::string(log.format)};
  const std::int64_t start_ms = digest.start_ms.value_or(modified_ms(log.file));
  converted.folder = temp.make(target.key);
  write_creation_record(converted.folder,
                        existing ? existing->creation()
                                 : CreationRecord{.token = content_hash("import " + target.key),
                                                  .created_ms = start_ms,
                                                  .creator = start});
  BulkWriter writer(converted.folder, attempt, start, start_ms);
  const std::string name =
      plan.number == 1 ? labels.name : concat(labels.name, "-run", plan.number);
  if (!existing) writer.add_event(start_ms, EventKind::name, {{"name", name}});
  if (!existing && !labels.tags.empty())
    writer.add_event(start_ms, EventKind::tags, {{"tags", labels.tags}});
  if (!digest.params.empty()) {
    Json event = params_event(digest.params);
    Redactor().redact_json(event);
    writer.add_event(start_ms, EventKind::params, event);
  }
  if (existing && plan.rewind_from && target.first_row == 0)
    writer.add(start_ms, RewindEvent{*plan.rewind_from - 1, records_before(*existing, start_ms)});
  const ImportedRange range{digest.prefix_hash, digest.full_hash, location,
                            target.first_row,   digest.rows,      digest.is_unterminated};
  // The rows must follow this event directly: see `ImportedRange::first_record`.
  writer.add_event(start_ms, EventKind::import, range.to_json());
  write_rows(log, range, start_ms, writer, converted);
  writer.end(start_ms, State::finished);
  return converted;
}

}  // namespace waypost::store::imports
