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

#include <waypost/error.hpp>
#include <waypost/options.hpp>
#include <waypost/types.hpp>
#include <waypost/value.hpp>

namespace waypost {

namespace agent {
class ActiveRun;
}

/// The outcome of a call that must not end a training job. A failure is also printed, once.
struct Status {
  /// Empty on success.
  std::string message{};
  [[nodiscard]] bool ok() const noexcept { return message.empty(); }
  explicit operator bool() const noexcept { return ok(); }
};

struct CheckpointOptions {
  /// The checkpoint with the best score is kept for good, and is uploaded with the last one.
  std::optional<double> score{};
  /// If it is left empty, both the lowest and the highest score count as the best.
  std::optional<bool> higher_is_better{};
  /// How many ranks each save a part for this step. It counts once all of them have committed.
  int shards = 1;
};

/// What is said of a file besides its bytes.
struct AssetOptions {
  /// Defaults to the file's own name, or the last part of its address.
  std::string name{};
  std::optional<std::int64_t> step{};
  std::optional<std::int64_t> epoch{};
  std::string context{};
  /// How Comet shows it: `image`, `audio`, `video`, `text-sample`, `source_code`, `curve`,
  /// `confusion-matrix` and so on. Empty for a plain file.
  std::string type{};
  /// Makes it part of the model of this name.
  std::string model{};
  /// A map.
  Value metadata{};
  /// On Comet, it replaces the earlier files of its name.
  bool overwrites = false;
  /// Without its dot, for a name that does not end in it, such as an image's title.
  std::string extension{};
  /// Says that it is a config, whose secrets are masked as those of code and texts are. It must
  /// then be text of at most 64 MiB. Any other file is stored whole.
  bool hides_secrets = false;
};

/// What Comet keeps beside a parameter.
struct ParamOptions {
  std::string context{};
  std::optional<std::int64_t> step{};
  /// `manual` if it is empty, or else `auto-logged` or `cli`.
  std::string source{};
};

struct GitState {
  std::string commit{};
  std::string branch{};
  std::string origin{};
  std::string root{};
  std::string user{};
};

enum class Stream : std::uint8_t { out, err };

/// An intact checkpoint.
struct Checkpoint {
  std::int64_t step = 0;
  /// The folder that this rank saved or, if it saved none, that of the lowest rank.
  std::filesystem::path path;
  /// Every rank's folder, in the order of the ranks.
  std::vector<std::filesystem::path> shards;
};

/// An empty folder to save into. Unless it is committed, it is removed and never counts.
class WAYPOST_API PendingCheckpoint {
 public:
  PendingCheckpoint(PendingCheckpoint&&) noexcept = default;
  PendingCheckpoint& operator=(PendingCheckpoint&&) = delete;
  ~PendingCheckpoint();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  /// Makes the folder's files, and all that was logged before, survive a power cut. If it throws,
  /// the earlier checkpoints are as they were.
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

/// One process's time with an experiment. Any thread may call it, and one thread's calls keep
/// their order. In a forked child, logging works, and ending leaves the parent's run alone.
///
/// Calls that return a `Status` never throw and never wait for the network. On a local disk, what
/// they log survives SIGKILL once they return. On a network filesystem it does within
/// milliseconds, and for certain after `flush`. See docs/guarantees.md.
class WAYPOST_API Run {
 public:
  Run(Run&&) noexcept = default;
  /// Ends this run first.
  Run& operator=(Run&& other) noexcept;
  /// Ends the run: as `failed` if an exception is passing, else as `finished`.
  ~Run();

  [[nodiscard]] const std::string& key() const;
  [[nodiscard]] const std::filesystem::path& store() const;
  [[nodiscard]] int rank() const;
  [[nodiscard]] const std::string& attempt() const;
  /// What is this process's to capture, with nothing left empty.
  [[nodiscard]] const Capture& capture() const;
  /// Whether the store had the experiment before this launch.
  [[nodiscard]] bool is_resumed() const;

  /// A metric whose name is not 1 to 1,024 bytes of UTF-8 is refused, and the others are kept.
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

  /// A point whose value is text. `Reader::series` leaves these out.
  Status log_text_metric(std::string_view name, std::string_view text,
                         const Position& position = {}) noexcept;

  /// Nested maps get dotted names. A value that differs from the last launch's is printed, and
  /// both stay.
  Status log_params(const Value& map, const ParamOptions& options = {}) noexcept;
  Status log_params(std::initializer_list<Value::Map::value_type> params) noexcept {
    return log_params(Value::map(params));
  }
  /// Keeps a config both ways: `parsed` as parameters, and `file` as it is but for its secrets.
  Status log_config(const std::filesystem::path& file, const Value& parsed) noexcept;
  /// The same for a JSON file, which it parses itself.
  Status log_config(const std::filesystem::path& json_file) noexcept;
  /// Copies the file into the store before it returns. `name` defaults to the file's own. A file
  /// that holds a secret is stored whole, and is not uploaded or bundled.
  Status log_file(const std::filesystem::path& file, std::string_view name = {},
                  std::optional<std::int64_t> step = {}) noexcept;
  Status log_asset(const std::filesystem::path& file, const AssetOptions& options) noexcept;
  /// Keeps the bytes as a file, which needs a name.
  Status log_data(std::string_view bytes, const AssetOptions& options) noexcept;
  /// Records the address of a file that stays where it is.
  Status log_remote_asset(std::string_view uri, const AssetOptions& options = {}) noexcept;

  /// Console output, as it was written: line ends are the caller's. A last line that may end in
  /// half a secret waits for the next call.
  Status log_output(std::string_view text, Stream stream = Stream::out) noexcept;
  /// The same for text that is meant for a terminal: whole lines are kept as they come to look,
  /// without colours and with only the last state of a progress bar.
  Status log_console(std::string_view text, Stream stream = Stream::out) noexcept;
  /// Adds to the experiment's page of HTML, or begins it anew.
  Status log_html(std::string_view html, bool replaces = false) noexcept;
  /// The model's structure, as text.
  Status set_graph(std::string_view graph) noexcept;
  /// A password or token in `origin` is left out.
  Status set_git(const GitState& git) noexcept;

  /// Masks this value, if it has 8 bytes or more, also in what the run has recorded already. For a
  /// secret that no name or shape shows.
  Status hide_secret(std::string_view value) noexcept;

  /// Adds to one of the topics that docs/store-format.md lists, such as `packages`.
  Status set_detail(std::string_view topic, const Value& value) noexcept;

  /// A fact about the run that is neither a metric nor a parameter.
  Status log_other(std::string_view name, const Value& value) noexcept;
  Status set_name(std::string_view name) noexcept;
  Status add_tags(const std::vector<std::string>& tags) noexcept;

  /// Begins the checkpoint of the state after `step`. Throws `Error`.
  [[nodiscard]] PendingCheckpoint checkpoint(std::int64_t step,
                                             const CheckpointOptions& options = {});
  /// Begins one, calls `save(folder)`, and commits.
  template <std::invocable<const std::filesystem::path&> Save>
  void checkpoint(std::int64_t step, Save&& save, const CheckpointOptions& options = {}) {
    PendingCheckpoint pending = checkpoint(step, options);
    std::invoke(std::forward<Save>(save), pending.path());
    pending.commit();
  }

  /// Finds the newest checkpoint whose hashes all match, and rewinds to it. If none was ever saved,
  /// it rewinds to the beginning. Throws `Error` if some were and none is intact, or if the disk
  /// cannot say.
  std::optional<Checkpoint> resume();
  /// Sets aside what earlier launches logged and saved after `step`, from the moment that this one
  /// gets past it. For code that keeps its own checkpoints. Throws `Error`.
  void rewind(std::int64_t step);

  /// On success, all that this run was ever given would survive a power cut.
  Status flush() noexcept;
  /// Flushes, seals, and gives the uploader its time. The status is that of the flush: what is not
  /// uploaded is safe in the store. Later calls change nothing.
  Status end(State state = State::finished, std::string_view error = {}) noexcept;

 private:
  friend Run start(const Options& options);
  explicit Run(std::shared_ptr<agent::ActiveRun> run) : run_(std::move(run)) {}

  std::shared_ptr<agent::ActiveRun> run_;
  int exceptions_at_start_ = std::uncaught_exceptions();
};

/// Creates or resumes an experiment, as docs/cpp-api.md tabulates. Only `get` of a key that the
/// store lacks may wait for the network, 15 s at most. Throws `Error`.
WAYPOST_API Run start(const Options& options = {});

}  // namespace waypost
