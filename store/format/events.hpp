// The bodies of events, as types. Each struct names its `kind`, and holds the only copy of its JSON
// keys in `encode` and `decode`. Pass one to `Writer::add` or `BulkWriter::add` to record it, and
// call `decode` on the body of a `HistoryEvent` of that kind to read it. `decode` throws for a
// malformed body. event_kind.hpp lists the steps for adding a kind.
//
// Stored bodies must not change, because copies of an experiment are compared and identified by
// hashes of their bytes. A new field is therefore left out when it has its default, and `decode`
// accepts a body without it. `decode` also ignores unknown fields, so code that copies an event
// must copy its stored body, and never decode it and encode it again.
//
// Some bodies are built beside the code that interprets them: `start` in attempt.hpp, `params` and
// `html` in store/read/metadata.hpp, `text` in store/read/text_points.hpp, and `file` and `link` in
// store/read/logged_files.hpp.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include <waypost/types.hpp>

#include "store/format/event_kind.hpp"

namespace waypost::store {

/// The last record of an attempt that ended in an orderly way.
struct EndEvent {
  static constexpr EventKind kind = EventKind::end;
  [[nodiscard]] Json encode() const;
  static EndEvent decode(const Json& body);

  State state = State::finished;
  /// What went wrong. `encode` keeps the first `error_bytes_max` bytes.
  std::string error{};
  /// The training is known to have run to its end, whatever signals the program got.
  bool is_complete = false;
};

/// Records that the writer's clock is far from the clock of the store's filesystem, or was set.
struct ClockEvent {
  static constexpr EventKind kind = EventKind::clock;
  [[nodiscard]] Json encode() const { return {{"offset", offset_ms}}; }
  static ClockEvent decode(const Json& body) { return {body.at("offset")}; }

  /// How far the writer's clock is behind.
  std::int64_t offset_ms = 0;
};

/// Counts what did not fit the writer's queue since the previous event of this kind.
struct DroppedEvent {
  static constexpr EventKind kind = EventKind::dropped;
  [[nodiscard]] Json encode() const { return {{"points", points}, {"records", records}}; }
  static DroppedEvent decode(const Json& body) { return {body.at("points"), body.at("records")}; }

  std::uint64_t points = 0;
  std::uint64_t records = 0;
};

/// Describes a piece of console output. The text is the event's data.
struct OutputEvent {
  static constexpr EventKind kind = EventKind::output;
  [[nodiscard]] Json encode() const;
  static OutputEvent decode(const Json& body);
  bool operator==(const OutputEvent&) const = default;

  bool is_stderr = false;
  /// `waypost run` recorded the same lines, so readers leave this event out by default.
  bool is_copy = false;
  /// Only output from an archive of Comet's SDK has a context.
  std::string context{};
};

/// Records one rank's folder of a checkpoint, which is called a shard. The folder counts only once
/// it has its manifest, which is written after this event is durable.
struct CheckpointEvent {
  static constexpr EventKind kind = EventKind::checkpoint;
  [[nodiscard]] Json encode() const;
  static CheckpointEvent decode(const Json& body);

  /// The folder's name in `checkpoints/`.
  std::string folder;
  std::int64_t step = 0;
  /// How many ranks write a folder for this step.
  int shard_count = 1;
  std::string manifest_hash;
  std::uint64_t bytes = 0;
  /// A score that is not finite is stored as no score.
  std::optional<double> score;
  /// Empty if the program did not say, and then the lowest and the highest score may be the best.
  std::optional<bool> higher_is_better;
};

/// Names checkpoint folders and logged files that are about to be deleted. Readers then do not
/// report them missing, and a merge does not restore a checkpoint that has a successor.
struct PruneEvent {
  static constexpr EventKind kind = EventKind::prune;
  [[nodiscard]] Json encode() const;
  static PruneEvent decode(const Json& body);

  std::vector<std::string> folders;
  /// The content hashes of logged files.
  std::vector<std::string> files{};
};

/// Something that the program wants a person to hear of.
struct AlertEvent {
  static constexpr EventKind kind = EventKind::alert;
  [[nodiscard]] Json encode() const { return {{"title", title}, {"text", text}}; }
  static AlertEvent decode(const Json& body) { return {body.at("title"), body.at("text")}; }

  std::string title;
  std::string text;
};

/// A user's change to an experiment's labels. What is empty stays as it was.
struct EditEvent {
  static constexpr EventKind kind = EventKind::edit;
  [[nodiscard]] Json encode() const;
  static EditEvent decode(const Json& body);
  bool operator==(const EditEvent&) const = default;

  std::optional<std::string> name{};
  std::optional<std::string> note{};
  std::optional<std::string> project{};
  std::optional<bool> is_archived{};
  std::set<std::string> tags{};
  std::set<std::string> removed_tags{};
  /// The name that the run itself had logged. `name` holds until the run logs another, so a job
  /// that is requeued with its old name undoes nothing.
  std::string logged_name{};
  /// A Lamport clock: one more than the highest of the edits that the editor saw. The time decides
  /// only between edits that did not see each other.
  std::uint64_t generation = 0;
  std::int64_t time_ms = 0;
};

/// Marks a checkpoint that was saved after the loss or the score had diverged.
struct DivergedEvent {
  static constexpr EventKind kind = EventKind::diverged;
  [[nodiscard]] Json encode() const { return {{"folder", folder}}; }
  static DivergedEvent decode(const Json& body) { return {body.at("folder")}; }

  std::string folder;
};

/// Says that this attempt goes back to `step`, so that what earlier attempts logged past that step
/// is set aside. store/read/rewinds.cpp decides when a rewind takes effect.
struct RewindEvent {
  static constexpr EventKind kind = EventKind::rewind;
  [[nodiscard]] Json encode() const;
  static RewindEvent decode(const Json& body);

  /// Empty for a rewind to the beginning.
  std::optional<std::int64_t> step{};
  /// The last record of each earlier attempt that this attempt saw, by the attempt's id.
  std::map<std::string, std::uint64_t> saw{};
  /// The first folder of the checkpoint that was resumed, or empty for a plain rewind.
  std::string from{};
  /// The ids of earlier launches that are covered with all of their attempts. A rank that has read
  /// only a sample of the attempts (store/read/rank_sample.hpp) names their launches instead.
  std::set<std::string> launches{};
};

/// Replaces the body and the data of an earlier event, in which a secret was found later. The new
/// data is this event's data.
struct RedactEvent {
  static constexpr EventKind kind = EventKind::redact;
  [[nodiscard]] Json encode() const;
  static RedactEvent decode(const Json& body);

  /// The attempt and the record number of the event that is replaced.
  std::string attempt;
  std::uint64_t record = 0;
  Json new_body;
};

/// Marks files that hold a secret, and so must not leave the store.
struct SecretEvent {
  static constexpr EventKind kind = EventKind::secret;
  [[nodiscard]] Json encode() const { return {{"files", files}}; }
  static SecretEvent decode(const Json& body) { return {body.at("files")}; }

  /// Paths in the experiment's folder. `files/HASH` also stands for a file that is inline.
  std::vector<std::string> files;
};

}  // namespace waypost::store
