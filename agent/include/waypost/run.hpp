// Logging from C++: `start` returns a `Run`, which takes metrics, parameters, files and checkpoints
// and keeps them in a local store. Uploading is the job of a separate process, so no logging call
// waits for the network.
//
// Failures come in two forms. Calls that only log return a `Status` and never throw, because a
// fault in tracking must not end a training job. Calls whose result the job depends on, which are
// `start`, `checkpoint`, `resume` and `rewind`, throw `Error`.
#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <waypost/artifacts.hpp>
#include <waypost/error.hpp>
#include <waypost/options.hpp>
#include <waypost/types.hpp>
#include <waypost/value.hpp>

namespace waypost {

namespace agent {
class ActiveRun;
}

/// The outcome of a logging call. The run also prints each distinct failure once, so a training
/// loop may ignore this.
struct Status {
  /// Names the call and the cause of its failure. It is empty on success.
  std::string message{};
  [[nodiscard]] bool ok() const noexcept { return message.empty(); }
  explicit operator bool() const noexcept { return ok(); }
};

/// Describes one checkpoint to `Run::checkpoint`.
struct CheckpointOptions {
  /// How good the checkpoint is, such as its validation loss. The checkpoint with the best score is
  /// never pruned, and is uploaded along with the last one.
  std::optional<double> score{};
  /// The direction of `score`. If this is empty, both the lowest and the highest count as the best.
  std::optional<bool> higher_is_better{};
  /// How many ranks each save a part for this step. The checkpoint counts once all of them have
  /// committed.
  int shards = 1;
};

/// Describes a logged file. Every field may be left out, except that `log_data` needs a `name`.
struct AssetOptions {
  /// The name to show. The default is the file's own name, or the last part of its address.
  std::string name{};
  /// The step, the epoch and the context, such as "train", that the file belongs to.
  std::optional<std::int64_t> step{};
  std::optional<std::int64_t> epoch{};
  std::string context{};
  /// How Comet shows the file: `image`, `audio`, `video`, `text-sample`, `source_code`, `curve`,
  /// `confusion-matrix` and so on. Leave it empty for a plain file.
  std::string type{};
  /// Makes the file part of the model that has this name.
  std::string model{};
  /// A map of anything else to keep with the file.
  Value metadata{};
  /// Whether the file replaces the earlier files of the same name on Comet.
  bool overwrites = false;
  /// The file's extension without its dot, for a `name` that lacks one, such as an image's title.
  std::string extension{};
  /// Declares that the file is a config, so that its secrets are masked as those of source code and
  /// text samples are. It must then be text of at most 64 MiB. Other files are stored unchanged.
  bool hides_secrets = false;
};

/// What Comet keeps beside each parameter of one `log_params` call.
struct ParamOptions {
  /// Goes before each name, with an underscore, as on Comet.
  std::string context{};
  std::optional<std::int64_t> step{};
  /// Where the values came from: `manual`, which is the default, `auto-logged` or `cli`.
  std::string source{};
};

/// A repository's state, for `Run::set_git`.
struct GitState {
  std::string commit{};
  std::string branch{};
  /// The address of the remote `origin`.
  std::string origin{};
  /// The repository's top folder.
  std::string root{};
  std::string user{};
};

/// Standard output or standard error.
enum class Stream : std::uint8_t { out, err };

/// A checkpoint whose files `Run::resume` has verified. Its folders belong to the store: read them,
/// and do not change them.
struct Checkpoint {
  /// The step after which the state was saved. Training goes on with the next one.
  std::int64_t step = 0;
  /// The folder that this rank saved or, if it saved none, that of the lowest rank.
  std::filesystem::path path;
  /// Every rank's folder, in the order of the ranks.
  std::vector<std::filesystem::path> shards;
};

/// A checkpoint that is being saved. Write files into `path()`, close them, and call `commit`. If
/// the object is destroyed first, the folder is removed. If the process dies first, the folder
/// never counts for a resume. Only one thread may use the object at a time.
class WAYPOST_API PendingCheckpoint {
 public:
  PendingCheckpoint(PendingCheckpoint&&) noexcept = default;
  PendingCheckpoint& operator=(PendingCheckpoint&&) = delete;
  ~PendingCheckpoint();

  /// Returns the folder to save into, which starts empty. It must not be given links.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Makes the folder's files, and all that was logged before, survive a power cut, and then prunes
  /// old checkpoints. It reads every file to hash it. Call it only once. If it throws `Error`, the
  /// earlier checkpoints are as they were.
  void commit();

 private:
  friend class Run;
  PendingCheckpoint(std::shared_ptr<agent::ActiveRun> run, std::int64_t step,
                    const CheckpointOptions& options);

  std::shared_ptr<agent::ActiveRun> run_;
  std::filesystem::path path_;
  std::int64_t step_;
  CheckpointOptions options_;
};

/// One process's handle on an experiment, from `start` to `end`. Any thread may call it, and one
/// thread's calls keep their order. A forked child may log through it, and the child's `end` or
/// exit leaves the parent's run alone.
///
/// Calls that return a `Status` never throw, copy their arguments, and mask the secrets in them.
/// Only `end` waits for the network. On a local disk, what they log survives SIGKILL once they
/// return. On a network filesystem it does so within milliseconds, and for certain after `flush`.
/// See docs/internals/guarantees.md.
///
/// After `end`, logging calls fail. On a run that was moved from, they fail too, and the other
/// calls throw `invalid`.
class WAYPOST_API Run {
 public:
  Run(Run&&) noexcept = default;
  /// Ends the run that this object held, and takes over `other`'s.
  Run& operator=(Run&& other) noexcept;
  /// Ends the run, as `failed` if an exception is unwinding the stack, and else as `finished`. A
  /// run that is still open when the program calls `exit` ends according to the exit status.
  ~Run();

  /// Returns the experiment's key, which `start` may have chosen.
  [[nodiscard]] const std::string& key() const;
  /// Returns the store's folder.
  [[nodiscard]] const std::filesystem::path& store() const;
  /// Returns this process's rank in the experiment. Each rank has series of its own.
  [[nodiscard]] int rank() const;
  /// Returns the id of this process's attempt, for `Options::launched_by` and `on_behalf_of`.
  [[nodiscard]] const std::string& attempt() const;
  /// Returns what this process captures, after the settings and its rank have been applied. Every
  /// switch has a value.
  [[nodiscard]] const Capture& capture() const;
  /// Whether the store had the experiment before this launch.
  [[nodiscard]] bool is_resumed() const;

  /// Logs one point for each metric. Values are kept bit for bit, NaN and the infinities included.
  /// A metric whose name is not 1 to 1,024 bytes of UTF-8 is refused, and the others are kept.
  /// While the store cannot be written, up to 32 MiB of records wait in memory, and further points
  /// are dropped with a failed status.
  Status log(std::span<const Metric> metrics, const Position& position = {}) noexcept;
  Status log(std::span<const Metric> metrics, std::int64_t step) noexcept {
    return log(metrics, Position{.step = step});
  }
  Status log(std::initializer_list<Metric> metrics, const Position& position = {}) noexcept {
    return log(std::span(metrics), position);
  }
  Status log(std::initializer_list<Metric> metrics, std::int64_t step) noexcept {
    return log(std::span(metrics), step);
  }

  /// Logs a point whose value is text. `Reader::series` leaves such points out.
  Status log_text_metric(std::string_view name, std::string_view text,
                         const Position& position = {}) noexcept;

  /// Logs a map of parameters, in which nested maps get dotted names. If a value differs from the
  /// one that an earlier launch logged, the change is printed and both are kept. A bad name, or a
  /// map of over 4 MiB, fails the whole call.
  Status log_params(const Value& map, const ParamOptions& options = {}) noexcept;
  Status log_params(std::initializer_list<Value::Map::value_type> params) noexcept {
    return log_params(Value::map(params));
  }
  /// Keeps a config in two forms: `parsed` as parameters, and `file` with its secrets masked. If
  /// one of them fails, the other is still kept.
  Status log_config(const std::filesystem::path& file, const Value& parsed) noexcept;
  /// Like the call above, for a JSON file, which this call parses itself.
  Status log_config(const std::filesystem::path& json_file) noexcept;
  /// Copies the file into the store before it returns. `name` defaults to the file's own. A file
  /// that holds a secret is stored unchanged, and is not uploaded or bundled.
  Status log_file(const std::filesystem::path& file, std::string_view name = {},
                  std::optional<std::int64_t> step = {}) noexcept;
  /// Like `log_file`, with all that `AssetOptions` can say about the file.
  Status log_asset(const std::filesystem::path& file, const AssetOptions& options) noexcept;
  /// Like `log_asset`, for bytes in memory. `options.name` must not be empty.
  Status log_data(std::string_view bytes, const AssetOptions& options) noexcept;
  /// Records the address of a file that stays where it is. The address is never contacted.
  Status log_remote_asset(std::string_view uri, const AssetOptions& options = {}) noexcept;

  /// Logs console output exactly as it is given, so the caller supplies the line ends. An
  /// unfinished line that may end in the first part of a secret is held until the next call.
  Status log_output(std::string_view text, Stream stream = Stream::out) noexcept;
  /// Like `log_output`, for text that was written for a terminal. Lines are kept as they finally
  /// appear, without colours and with only a few states of a progress bar. In a forked child, and
  /// after `end`, this does nothing.
  Status log_console(std::string_view text, Stream stream = Stream::out) noexcept;
  /// Appends to the experiment's page of HTML or, with `replaces`, starts the page again.
  Status log_html(std::string_view html, bool replaces = false) noexcept;
  /// Records the model's structure as text, in place of any earlier one.
  Status set_graph(std::string_view graph) noexcept;
  /// Records a repository's state. A password or token in `origin` is left out.
  Status set_git(const GitState& git) noexcept;

  /// Masks `value` from now on, and also in what the run has already recorded. Use it for a secret
  /// that Waypost cannot recognize by its name or its form. A value of under 8 bytes is ignored.
  Status hide_secret(std::string_view value) noexcept;

  /// Records a detail under one of the topics that docs/internals/store-format.md lists, such as
  /// `packages`. A map is merged into the topic's earlier map, and any other value replaces the
  /// earlier one.
  Status set_detail(std::string_view topic, const Value& value) noexcept;

  /// Records a fact about the run that is neither a metric nor a parameter. The last value of each
  /// name is shown.
  Status log_other(std::string_view name, const Value& value) noexcept;
  /// Raises an alert, which `waypost alerts` reports. The title must be 1 to 1,024 bytes of UTF-8.
  Status alert(std::string_view title, std::string_view text = {}) noexcept;
  /// Names or renames the experiment. The name must be 1 to 1,024 bytes of UTF-8.
  Status set_name(std::string_view name) noexcept;
  /// Adds to the experiment's tags. If one is not a valid name, none is added.
  Status add_tags(const std::vector<std::string>& tags) noexcept;

  /// Copies a file or a folder into the store as a version of an artifact, and returns once that is
  /// durable. If it fails, it warns and returns nothing.
  std::optional<Artifact> log_artifact(const std::filesystem::path& source,
                                       const ArtifactOptions& options = {}) noexcept;
  /// Returns the version that `NAME`, `NAME:ALIAS` or a digest means, and records that this run
  /// uses it. Throws as `find_artifact` does.
  [[nodiscard]] Artifact use_artifact(std::string_view reference);

  /// Begins a checkpoint of the state after `step`. Throws `io` if its folder cannot be made, and
  /// `invalid` in a forked child.
  [[nodiscard]] PendingCheckpoint checkpoint(std::int64_t step,
                                             const CheckpointOptions& options = {});
  /// Begins a checkpoint, calls `save(folder)`, and commits. If `save` throws, the folder is
  /// removed and the exception passes on.
  template <std::invocable<const std::filesystem::path&> Save>
  void checkpoint(std::int64_t step, Save&& save, const CheckpointOptions& options = {}) {
    PendingCheckpoint pending = checkpoint(step, options);
    std::invoke(std::forward<Save>(save), pending.path());
    pending.commit();
  }

  /// Returns the newest checkpoint whose hashes all match, and rewinds to its step. If none was
  /// ever saved, it rewinds to the beginning and returns nothing. Throws `Error` if some were saved
  /// and none is intact, or if the disk cannot be read, so that a job never starts over by mistake.
  std::optional<Checkpoint> resume();
  /// Sets aside what earlier launches logged and saved after `step`, from the moment that this
  /// launch gets past that step. Nothing is deleted. This is for code that keeps its own
  /// checkpoints, since `resume` does it by itself. An evaluator's call has no effect. Throws
  /// `Error`.
  void rewind(std::int64_t step);

  /// Waits for the disk, up to `Options::disk_timeout`. On success, all that this run was ever
  /// given would survive a power cut. It does not wait for the upload.
  Status flush() noexcept;
  /// Says that the training has run to its end. If the program then exits with 0, `waypost run`
  /// keeps the state `finished` although it has seen a scheduler's warning.
  void mark_complete() noexcept;
  /// Records how the run ended, flushes, and waits up to `Options::upload_timeout` for the
  /// uploader. `state` may be anything but `running` and `dead`. The status is that of the
  /// flush, because what was not uploaded is safe in the store. Later calls change nothing.
  Status end(State state = State::finished, std::string_view error = {}) noexcept;

 private:
  friend Run start(const Options& options);
  explicit Run(std::shared_ptr<agent::ActiveRun> run) : run_(std::move(run)) {}

  std::shared_ptr<agent::ActiveRun> run_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Creates or resumes an experiment; see "Start modes" in docs/reference/resuming.md. Only mode
/// `get` with a key that the store lacks may wait for the network, for 15 s at most.
///
/// Throws `invalid` for a bad option or setting, `exists` or `not_found` if the mode does not fit
/// the store, `newer_format` for an experiment from a later Waypost, and `io` if the store cannot
/// be written.
WAYPOST_API Run start(const Options& options = {});

}  // namespace waypost
