#include "store/bundle/snapshot.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/bytes.hpp"
#include "store/base/text.hpp"
#include "store/bundle/outbound_copy.hpp"
#include "store/format/creation_record.hpp"
#include "store/format/database_writer.hpp"
#include "store/format/file_names.hpp"
#include "store/format/segment_builder.hpp"
#include "store/format/version.hpp"

namespace waypost::store {
namespace {

bool is_of_first_version(const Path& database) {
  // SQLite keeps `user_version` here, with the most significant byte first.
  constexpr std::uint64_t version_at = 60;
  return File::open_to_read(database).read_at(version_at, 4) == std::string_view("\0\0\0\1", 4);
}

class SnapshotWriter {
 public:
  SnapshotWriter(const Experiment& experiment, Path folder, const SnapshotOptions& options)
      : experiment_(&experiment),
        folder_(std::move(folder)),
        options_(&options),
        outbound_(experiment, folder_, options.filter, options.strips_names) {}

  Snapshot copy() {
    CreationRecord creation = experiment_->creation();
    if (outbound_.anonymizer)
      creation.creator = outbound_.anonymizer->without_names(creation.creator);
    write_creation_record(folder_, creation);
    for (const HistoryEvent& event : experiment_->history().events) check(event);
    for (const EventGroup group : event_groups) {
      for (const EventPage& page : experiment_->history().pages_of(group)) {
        if (page.is_within(options_->omitted)) continue;
        std::vector<std::uint64_t>& checked = checked_[{page.attempt, group}];
        for (const HistoryEvent& event : experiment_->read(page)) {
          check(event);
          checked.push_back(event.number);
        }
      }
    }
    for (const std::string& problem : experiment_->problems()) add_problem(problem);
    BundleSidecar sidecar = describe_attempts();
    for (const StoredCheckpoint& checkpoint : list_checkpoints(*experiment_))
      add_checkpoint(checkpoint, sidecar);
    for (const ArtifactRecord& record : artifact_records(experiment_->history())) {
      if (record.action == ArtifactRecord::Action::made &&
          !options_->omitted_artifacts.contains(record.id))
        tolerate([&] { outbound_.add_artifact(record); });
    }
    for (const SegmentSet::SegmentFile& source : experiment_->segment_files()) copy_records(source);
    sidecar.files_left_out = outbound_.files_left_out;
    write_bundle_sidecar(folder_, sidecar);
    for (const std::string& name : outbound_.naming_files) {
      snapshot_.problems.push_back(concat("the file ", in_quotes(name), " is left out: it names a ",
                                          "host or a user, and only text files can be masked"));
    }
    snapshot_.payload = std::move(outbound_.payload);
    snapshot_.secret_files = std::move(outbound_.secret_files);
    return std::move(snapshot_);
  }

 private:
  /// Runs `work`, and reports damage as a problem instead of throwing it. Returns whether `work`
  /// succeeded.
  template <typename Work>
  bool tolerate(Work work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      add_problem(error.what());
      return false;
    }
  }

  void check(const HistoryEvent& event) {
    fits_first_version_ =
        fits_first_version_ &&
        fits_first_version(parse_event_kind(event.stored->kind), event.stored->json);
    if (omitted_of(event.stored->attempt).contains(event.number)) return;
    // What could not be checked must not leave.
    if (!tolerate([&] { outbound_.add_event(event); }))
      damaged_[event.stored->attempt].add({event.number, event.number});
  }

  void add_problem(const std::string& problem) {
    if (std::ranges::count(snapshot_.problems, problem) == 0) snapshot_.problems.push_back(problem);
  }

  [[nodiscard]] const RangeSet& omitted_of(const std::string& attempt) const {
    return numbers_of(options_->omitted, attempt);
  }

  [[nodiscard]] bool leaves(const Event& event) const {
    return !omitted_of(event.attempt).contains(event.number) &&
           !numbers_of(outbound_.withheld, event.attempt).contains(event.number) &&
           !numbers_of(damaged_, event.attempt).contains(event.number);
  }

  [[nodiscard]] FrameSchema outbound_schema(FrameSchema schema) const {
    schema.context = outbound_.name_of(schema.context);
    for (std::string& name : schema.names) name = outbound_.name_of(name);
    return schema;
  }

  /// One file's copy while it is built.
  struct Copy {
    Segment segment;
    EventPacker packer;
    /// The records that it has, by attempt, in any order.
    std::map<std::string, std::vector<std::uint64_t>> numbers;
  };

  void copy_frame(const SegmentSet::SegmentFile& source, const Frame& frame, Copy& copy) const {
    const RangeSet& omitted = omitted_of(frame.attempt);
    if (omitted.contains(frame.record_range)) return;
    SegmentSet& segments = experiment_->segments();
    FrameRows all;
    segments.decode(source, frame, Frame::records, all.records);
    segments.decode(source, frame, Frame::times, all.times);
    segments.decode(source, frame, Frame::steps, all.steps);
    segments.decode(source, frame, Frame::epochs, all.epochs);
    std::vector<std::vector<double>> values;
    for (std::size_t column = Frame::first_values; column < frame.column_count(); ++column)
      segments.decode(source, frame, column, values.emplace_back());
    FrameRows rows{outbound_schema(frame.schema)};
    for (std::size_t row = 0; row < frame.count; ++row) {
      if (omitted.contains(static_cast<std::uint64_t>(all.records[row]))) continue;
      rows.records.push_back(all.records[row]);
      rows.times.push_back(all.times[row]);
      rows.steps.push_back(all.steps[row]);
      rows.epochs.push_back(all.epochs[row]);
      for (const std::vector<double>& column : values) append(rows.values, column[row]);
    }
    add_frame(copy.segment, frame.attempt, rows);
    std::vector<std::uint64_t>& numbers = copy.numbers[frame.attempt];
    numbers.insert(numbers.end(), rows.records.begin(), rows.records.end());
  }

  void copy_event(const SegmentSet::SegmentFile& source, Event event, Copy& copy) {
    if (!leaves(event)) return;
    const auto rewritten = outbound_.rewritten.find({event.attempt, event.number});
    if (rewritten != outbound_.rewritten.end()) {
      event.json = rewritten->second.json;
      event.data = rewritten->second.data;
    } else if (!tolerate([&] { event.data = experiment_->segments().data(source, event); })) {
      return;
    }
    event.blob = 0;
    copy.numbers[event.attempt].push_back(event.number);
    copy.packer.add(copy.segment, std::move(event));
  }

  void copy_block(const SegmentSet::SegmentFile& source, const EventBlock& block, Copy& copy) {
    if (omitted_of(block.attempt).contains(block.record_range)) return;
    const std::vector<std::uint64_t>& checked =
        checked_[{experiment_->history().attempt_index.at(block.attempt), block.group}];
    for (Event& event : experiment_->segments().unpack(source, block)) {
      if (std::ranges::binary_search(checked, event.number))
        copy_event(source, std::move(event), copy);
    }
  }

  /// Whether any of these records is withheld, or leaves in another form.
  [[nodiscard]] bool changes(const std::string& attempt, Range records) const {
    const auto rewritten = outbound_.rewritten.lower_bound({attempt, records.first});
    return numbers_of(outbound_.withheld, attempt).intersects(records) ||
           numbers_of(damaged_, attempt).intersects(records) ||
           (rewritten != outbound_.rewritten.end() &&
            rewritten->first <= std::pair(attempt, records.last));
  }

  /// Copies a database byte for byte if nothing in it changes. It then keeps its name, and so can
  /// replace a damaged copy of itself in another store.
  [[nodiscard]] bool try_to_copy_as_it_is(const SegmentSet::SegmentFile& source) const {
    const auto is_unchanged = [&](const auto& entry) {
      return std::ranges::none_of(entry.second.ranges(),
                                  [&](Range records) { return changes(entry.first, records); });
    };
    // A block that could not be read was not checked, and a problem then names its file.
    const auto names_it = [&](const std::string& problem) {
      return problem.find(source.name) != std::string::npos;
    };
    const auto keeps_names = [&](const Frame& frame) {
      return outbound_schema(frame.schema) == frame.schema;
    };
    if (!is_database(source.name) || outbound_.anonymizer || !options_->omitted.empty() ||
        !std::ranges::all_of(source.segment.coverage, is_unchanged) ||
        std::ranges::any_of(snapshot_.problems, names_it) ||
        !std::ranges::all_of(source.segment.frames, keeps_names)) {
      return false;
    }
    const Path file = experiment_->folder() / source.name;
    if (fits_first_version_ && !is_of_first_version(file)) return false;
    const FileDigest digest = digest_file(file);
    if (!source.name.ends_with(concat(digest.hash, database_suffix))) return false;
    // The database's journal may have been read too, and have given the same file.
    if (!is_present(folder_ / source.name))
      unpack({source.name, digest, {file, digest.bytes}}, folder_);
    return true;
  }

  void copy_records(const SegmentSet::SegmentFile& source) {
    if (!source.is_unreadable && try_to_copy_as_it_is(source)) return;
    Copy copy;
    for (const Event& event : source.segment.events) copy_event(source, event, copy);
    for (const EventBlock& block : source.segment.blocks)
      tolerate([&] { copy_block(source, block, copy); });
    for (const Frame& frame : source.segment.frames)
      tolerate([&] { copy_frame(source, frame, copy); });
    copy.packer.flush(copy.segment);
    for (auto& [attempt, numbers] : copy.numbers) {
      std::ranges::sort(numbers);
      for (const std::uint64_t number : numbers)
        copy.segment.coverage[attempt].add({number, number});
    }
    if (!copy.segment.coverage.empty())
      DatabaseWriter().publish(copy.segment, folder_, owner_of(source.name),
                               fits_first_version_ ? 256 * mebibyte : 0);
  }

  void add_checkpoint(const StoredCheckpoint& checkpoint, BundleSidecar& sidecar) {
    const bool is_chosen =
        std::ranges::any_of(options_->checkpoints, [&](const StoredCheckpoint& chosen) {
          return chosen.first().folder == checkpoint.first().folder;
        });
    for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
      // Only a prune takes the whole folder, and then a new snapshot has a newer checkpoint.
      if (is_chosen && !is_present(shard.path))
        throw Error(ErrorKind::not_found, concat(shard.path, " is gone"));
      const bool is_read = (is_chosen || checkpoint.is_usable()) &&
                           tolerate([&] { outbound_.add_shard(shard, is_chosen); });
      if (!(is_chosen && is_read) && !checkpoint.is_pruned)
        sidecar.checkpoints_left_out.insert(shard.record.folder);
    }
  }

  [[nodiscard]] BundleSidecar describe_attempts() const {
    const History& history = experiment_->history();
    BundleSidecar sidecar;
    sidecar.is_anonymized =
        options_->strips_names || experiment_->segments().sidecar().is_anonymized;
    for (const Attempt& attempt : history.attempts) {
      BundleSidecar::OfAttempt& facts = sidecar.attempts[attempt.id];
      facts.last_seen_ms = attempt.last_seen_ms;
      facts.is_terminated = attempt.is_terminated;
      facts.omitted = attempt.omitted;
      facts.omitted.add(omitted_of(attempt.id));
      facts.withheld = attempt.withheld;
      facts.withheld.add(numbers_of(outbound_.withheld, attempt.id));
      facts.has_results = attempt.has_results;
      if (history.restarts.contains(attempt.id)) facts.restarts = history.restarts.at(attempt.id);
      if (!attempt.omitted.empty())
        sidecar.delivered_to = experiment_->segments().sidecar().delivered_to;
    }
    for (const auto& [attempt, numbers] : history.rewinds) {
      sidecar.attempts[history.attempts[attempt].id].rewinds = numbers;
    }
    if (record_count(options_->omitted) > 0) sidecar.delivered_to.insert(options_->delivered_to);
    return sidecar;
  }

  const Experiment* experiment_;
  Path folder_;
  const SnapshotOptions* options_;
  OutboundCopy outbound_;
  /// The events that could not be checked. The sidecar does not explain them, so the copy shows a
  /// gap.
  RecordRanges damaged_;
  /// The numbers of the packed events that were read for the check, sorted, by attempt and group.
  std::map<std::pair<std::size_t, EventGroup>, std::vector<std::uint64_t>> checked_;
  /// Whether the experiment uses nothing that the first version lacks, and so is written in that.
  bool fits_first_version_ = true;
  Snapshot snapshot_;
};

}  // namespace

Snapshot take_snapshot(const Experiment& experiment, const Path& folder,
                       const SnapshotOptions& options) {
  return SnapshotWriter(experiment, folder, options).copy();
}

}  // namespace waypost::store
