#include "store/snapshot.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/anonymizer.hpp"
#include "store/bytes.hpp"
#include "store/column_codec.hpp"
#include "store/database_writer.hpp"
#include "store/logged_files.hpp"
#include "store/manifest.hpp"
#include "store/naming.hpp"
#include "store/recorder.hpp"
#include "store/segment_builder.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

class Copier {
 public:
  Copier(const Experiment& experiment, Path folder, const SnapshotOptions& options)
      : experiment_(&experiment), folder_(std::move(folder)), options_(&options) {
    if (options.strips_names) anonymizer_.emplace(experiment);
    snapshot_.problems = experiment.problems();
  }

  Snapshot copy() {
    Origin origin = experiment_->origin();
    if (anonymizer_) origin.creator = anonymizer_->without_names(origin.creator);
    write_origin(folder_, origin);
    for (const Catalog::Source& source : experiment_->sources()) copy_records(source);
    for (const LoggedFile& file : logged_files(*experiment_)) tolerate([&] { add_file(file); });
    BundleNote note = describe_attempts();
    for (const StoredCheckpoint& checkpoint : list_checkpoints(*experiment_)) {
      const auto is_same = [&](const StoredCheckpoint& chosen) {
        return chosen.first().folder == checkpoint.first().folder;
      };
      const bool is_chosen = std::ranges::any_of(options_->checkpoints, is_same);
      for (const StoredCheckpoint::Shard& shard : checkpoint.shards) {
        const bool goes = is_chosen && tolerate([&] { add_shard(shard); });
        if (!goes && !checkpoint.is_pruned) note.checkpoints_left_out.insert(shard.record.folder);
      }
    }
    write_bundle_note(folder_, note);
    return std::move(snapshot_);
  }

 private:
  template <typename Work>
  bool tolerate(Work work) {
    try {
      work();
      return true;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::damaged) throw;
      snapshot_.problems.emplace_back(error.what());
      return false;
    }
  }

  [[nodiscard]] const RangeSet& omitted_of(const std::string& attempt) const {
    static const RangeSet none;
    const auto found = options_->omitted.find(attempt);
    return found == options_->omitted.end() ? none : found->second;
  }

  template <typename Number>
  [[nodiscard]] std::vector<Number> decode(const Catalog::Source& source, const Frame& frame,
                                           std::size_t column) const {
    std::vector<Number> numbers(frame.count);
    decode_column(experiment_->catalog().column(source, frame, column), numbers);
    return numbers;
  }

  void copy_frame(const Catalog::Source& source, const Frame& frame, Segment& copy) const {
    const RangeSet& omitted = omitted_of(frame.attempt);
    if (omitted.contains(frame.record_range)) return;
    const auto records = decode<std::int64_t>(source, frame, Frame::records);
    const auto times = decode<std::int64_t>(source, frame, Frame::times);
    const auto steps = decode<std::int64_t>(source, frame, Frame::steps);
    const auto epochs = decode<double>(source, frame, Frame::epochs);
    std::vector<std::vector<double>> values;
    for (std::size_t column = Frame::first_values; column < frame.column_count(); ++column) {
      values.push_back(decode<double>(source, frame, column));
    }
    FrameRows rows{frame.layout};
    for (std::size_t row = 0; row < frame.count; ++row) {
      if (omitted.contains(static_cast<std::uint64_t>(records[row]))) continue;
      rows.records.push_back(records[row]);
      rows.times.push_back(times[row]);
      rows.steps.push_back(steps[row]);
      rows.epochs.push_back(epochs[row]);
      for (const std::vector<double>& column : values) append(rows.values, column[row]);
    }
    add_frame(copy, frame.attempt, rows);
  }

  void copy_event(const Catalog::Source& source, Event event, Segment& copy) const {
    if (omitted_of(event.attempt).contains(event.number)) return;
    std::string data(experiment_->catalog().data(source, event));
    if (anonymizer_) anonymizer_->clean(event, data);
    event.blob = data.empty() ? 0 : copy.add_blob(std::move(data));
    copy.events.push_back(std::move(event));
  }

  /// Under the same name, it can take the place of a damaged copy of itself.
  [[nodiscard]] bool try_to_copy_as_it_is(const Catalog::Source& source) const {
    if (!is_database(source.name) || anonymizer_ || !options_->omitted.empty()) return false;
    const Path file = experiment_->folder() / source.name;
    const FileDigest digest = digest_file(file);
    if (!source.name.ends_with(concat(digest.hash, database_suffix))) return false;
    // Its journal may have been read too, and given the same database.
    if (!is_present(folder_ / source.name))
      unpack({source.name, digest, {file, digest.bytes}}, folder_);
    return true;
  }

  void copy_records(const Catalog::Source& source) {
    if (!source.is_unreadable && try_to_copy_as_it_is(source)) return;
    Segment copy;
    copy.coverage = source.segment.coverage;
    for (const Event& event : source.segment.events) {
      if (tolerate([&] { copy_event(source, event, copy); })) continue;
      copy.coverage[event.attempt].remove({event.number, event.number});
    }
    for (const Frame& frame : source.segment.frames) {
      if (tolerate([&] { copy_frame(source, frame, copy); })) continue;
      copy.coverage[frame.attempt].remove(frame.record_range);
    }
    for (auto& [attempt, numbers] : copy.coverage) numbers.remove(omitted_of(attempt));
    if (copy.events.empty() && copy.frames.empty()) return;
    publish_database(copy, folder_, owner_of(source.name));
  }

  void add_bulk(const Path& file, const FileDigest& digest) {
    const std::string path = file.lexically_relative(experiment_->folder());
    if (!bulk_paths_.insert(path).second) return;
    snapshot_.bulk.push_back({path, digest, Content(file, digest.bytes)});
  }

  void add_file(const LoggedFile& file) {
    const HistoryEvent& event = *file.event;
    if (omitted_of(event.stored->attempt).contains(event.number)) return;
    if (anonymizer_ && (anonymizer_->finds_name_in(file.label.name) ||
                        anonymizer_->finds_name_in(experiment_->data_of(event)))) {
      snapshot_.files_with_names.push_back(file.label.name);
    }
    if (file.path.empty()) return;
    if (!is_present(file.path)) throw Error(ErrorKind::damaged, concat(file.path, " is missing"));
    add_bulk(file.path, file.digest);
  }

  void add_shard(const StoredCheckpoint::Shard& shard) {
    // Only a prune takes the whole folder, and then a new snapshot has a newer checkpoint.
    if (!is_present(shard.path)) throw Error(ErrorKind::not_found, concat(shard.path, " is gone"));
    const std::vector<ManifestEntry> entries =
        read_manifest(shard.path, shard.record.manifest_hash);
    for (const ManifestEntry& entry : entries) {
      const Path file = shard.path / entry.relative_path;
      if (!is_present(file)) throw Error(ErrorKind::damaged, concat(file, " is missing"));
    }
    const Path manifest = shard.path / manifest_name;
    const FileDigest digest = digest_file(manifest);
    unpack({manifest.lexically_relative(experiment_->folder()), digest, {manifest, digest.bytes}},
           folder_);
    for (const ManifestEntry& entry : entries)
      add_bulk(shard.path / entry.relative_path, entry.digest);
  }

  [[nodiscard]] BundleNote describe_attempts() const {
    const History& history = experiment_->history();
    BundleNote note;
    note.is_anonymized = options_->strips_names;
    for (const Attempt& attempt : history.attempts) {
      BundleNote::OfAttempt& said = note.attempts[attempt.id];
      said.last_seen_ms = attempt.last_seen_ms;
      said.is_over = attempt.is_over;
      said.omitted = attempt.omitted;
      said.omitted.add(omitted_of(attempt.id));
      if (!attempt.omitted.empty()) note.delivered_to = experiment_->catalog().note().delivered_to;
    }
    for (const auto& [attempt, numbers] : history.rewinds) {
      note.attempts[history.attempts[attempt].id].rewinds = numbers;
    }
    if (record_count(options_->omitted) > 0) note.delivered_to.insert(options_->delivered_to);
    return note;
  }

  const Experiment* experiment_;
  Path folder_;
  const SnapshotOptions* options_;
  std::optional<Anonymizer> anonymizer_;
  std::set<std::string> bulk_paths_;
  Snapshot snapshot_;
};

}  // namespace

Snapshot take_snapshot(const Experiment& experiment, const Path& folder,
                       const SnapshotOptions& options) {
  return Copier(experiment, folder, options).copy();
}

}  // namespace waypost::store
