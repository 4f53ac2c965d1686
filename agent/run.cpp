// Implements the public `Run` on top of run/active_run.hpp. This layer converts the public types to
// the store's, and turns exceptions into a `Status`. To add a logging call, declare it in
// include/waypost/run.hpp, wrap its work in `guarded` here, and bind it in python/run_binding.cpp.
#include <deque>

#include <waypost/run.hpp>

#include "agent/os/git.hpp"
#include "agent/run/active_run.hpp"
#include "agent/run/artifact_logging.hpp"
#include "agent/run/checkpointing.hpp"
#include "agent/run/resuming.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/read/metadata.hpp"
#include "store/read/text_points.hpp"
#include "store/secrets/series_masks.hpp"

namespace waypost {
namespace {

using agent::ActiveRun;

ActiveRun& require(const std::shared_ptr<ActiveRun>& run) {
  if (!run)
    throw Error(ErrorKind::invalid,
                "this run or checkpoint was moved from, or the checkpoint is already committed");
  return *run;
}

/// Calls `work(run)`, and turns any exception into a failed status and one warning.
template <typename Work>
Status guarded(const std::shared_ptr<ActiveRun>& run, std::string_view operation,
               Work work) noexcept {
  try {
    work(require(run));
    return {};
  } catch (const std::exception& error) {
    Status status{concat(operation, ": ", error.what())};
    if (run) run->notifier().warn_once(operation, status.message);
    return status;
  }
}

/// After the writer has refused a call, logs those of its metrics whose names are valid.
void log_acceptable(ActiveRun& run, std::span<const Metric> metrics, const Position& position) {
  std::vector<Metric> acceptable;
  for (const Metric& metric : metrics) {
    if (store::is_name(metric.name)) acceptable.push_back(metric);
  }
  if (!acceptable.empty() && acceptable.size() < metrics.size()) {
    run.writer().add_points(acceptable, position);
  }
}

/// Returns false if the points were dropped.
[[gnu::always_inline]] inline bool add_points(ActiveRun& run, std::span<const Metric> metrics,
                                              const Position& position) {
  try {
    return run.writer().add_points(metrics, position);
  } catch (const Error&) {
    log_acceptable(run, metrics, position);
    throw;
  }
}

std::string masked_name(ActiveRun& run, std::string_view name) {
  return store::masked_series_name(run.redactor(), std::string(name));
}

[[gnu::cold]] bool add_masked_points(ActiveRun& run, std::span<const Metric> metrics,
                                     Position position) {
  const std::string context = masked_name(run, position.context);
  position.context = context;
  std::deque<std::string> names;
  std::vector<Metric> masked;
  for (const Metric& metric : metrics)
    masked.emplace_back(names.emplace_back(masked_name(run, metric.name)), metric.value);
  return add_points(run, masked, position);
}

/// Throws `invalid` for text that no record could hold. Call this first, since masking and encoding
/// would copy the text several times.
void check_fits_in_record(std::string_view text) {
  if (text.size() <= store::record_bytes_max) return;
  throw Error(ErrorKind::invalid,
              concat("the value is larger than the limit of ",
                     store::format_bytes(store::record_bytes_max), "; log it as a file"));
}

Json json_of(const Value& value) {
  check_fits_in_record(value.json());
  return store::parse_json(value.json());
}

/// Fills in what `options` leave open from `source`, which is the file's path or address.
store::FileAttributes attributes_of(const AssetOptions& options, const Path& source) {
  const std::string extension = options.type.empty() ? "" : source.extension().native();
  return {.name = options.name.empty() ? source.filename().native() : options.name,
          .step = options.step,
          .epoch = options.epoch,
          .context = options.context,
          .type = options.type,
          .model = options.model,
          .metadata = json_of(options.metadata),
          .overwrites = options.overwrites,
          .extension = !options.extension.empty() || extension.empty() ? options.extension
                                                                       : extension.substr(1),
          .is_config = options.hides_secrets};
}

}  // namespace

Run start(const Options& options) { return Run(ActiveRun::start(options)); }

Run& Run::operator=(Run&& other) noexcept {
  if (this != &other) {
    const Run previous(std::exchange(run_, std::move(other.run_)));
  }
  return *this;
}

Run::~Run() {
  if (!run_) return;
  if (std::uncaught_exceptions() > exceptions_at_start_) {
    end(State::failed, "an exception ended the run");
  } else {
    end();
  }
}

const std::string& Run::key() const { return require(run_).placement().key; }
const std::filesystem::path& Run::store() const { return require(run_).config().store.root(); }
int Run::rank() const { return require(run_).placement().rank; }
const std::string& Run::attempt() const { return require(run_).placement().attempt; }
const Capture& Run::capture() const { return require(run_).capture(); }
bool Run::is_resumed() const { return require(run_).placement().is_resumed; }

Status Run::log(std::span<const Metric> metrics, const Position& position) noexcept {
  if (metrics.empty()) return {};
  bool accepted = true;
  Status status = guarded(run_, "log", [&](ActiveRun& run) {
    run.late_secrets().before_points(run);
    accepted = run.name_screen().finds_secret(metrics, position.context)
                   ? add_masked_points(run, metrics, position)
                   : add_points(run, metrics, position);
  });
  // A drop gets no exception and no warning here: it may recur at every step, and the writer has
  // warned.
  if (!accepted)
    status.message = "log: the points were dropped, because the store cannot be written";
  return status;
}

Status Run::log_params(const Value& map, const ParamOptions& options) noexcept {
  return guarded(run_, "log_params", [&](ActiveRun& run) {
    Json extras = Json::object();
    if (!options.context.empty()) extras["context"] = options.context;
    if (options.step) extras["step"] = *options.step;
    if (!options.source.empty()) extras["source"] = options.source;
    run.log_params(json_of(map), extras);
  });
}

Status Run::log_config(const std::filesystem::path& file, const Value& parsed) noexcept {
  const Status params = log_params(parsed);
  const Status copy = log_asset(file, {.hides_secrets = true});
  return params.ok() ? copy : params;
}

Status Run::log_config(const std::filesystem::path& json_file) noexcept {
  // The parameters go first, since they show which values are secrets.
  const Status params = guarded(run_, "log_config", [&](ActiveRun& run) {
    run.log_params(store::parse_json(store::read_text_file(json_file, store::record_bytes_max)));
  });
  std::error_code absent;
  const Status copy =
      exists(json_file, absent) ? log_asset(json_file, {.hides_secrets = true}) : params;
  return params.ok() ? copy : params;
}

Status Run::log_file(const std::filesystem::path& file, std::string_view name,
                     std::optional<std::int64_t> step) noexcept {
  return guarded(run_, "log_file", [&](ActiveRun& run) {
    run.log_file(file, attributes_of({.name = std::string(name), .step = step}, file));
  });
}

Status Run::log_asset(const std::filesystem::path& file, const AssetOptions& options) noexcept {
  return guarded(run_, "log_asset", [&](ActiveRun& run) {
    const store::FileAttributes attributes = attributes_of(options, file);
    const std::string hash = run.log_file(file, attributes);
    if (attributes.is_config && attributes.type.empty() && *run.capture().command)
      run.log_detail("configs", {{absolute(file).lexically_normal().native(), hash}});
  });
}

Status Run::log_data(std::string_view bytes, const AssetOptions& options) noexcept {
  return guarded(run_, "log_data",
                 [&](ActiveRun& run) { run.log_data(bytes, attributes_of(options, {})); });
}

Status Run::log_remote_asset(std::string_view uri, const AssetOptions& options) noexcept {
  return guarded(run_, "log_remote_asset", [&](ActiveRun& run) {
    check_fits_in_record(uri);
    run.add_event(store::EventKind::link, store::link_event(attributes_of(options, uri), uri));
  });
}

Status Run::log_text_metric(std::string_view name, std::string_view text,
                            const Position& position) noexcept {
  return guarded(run_, "log_text_metric", [&](ActiveRun& run) {
    check_fits_in_record(text);
    const std::string context = masked_name(run, position.context);
    Position masked = position;
    masked.context = context;
    run.add_event(store::EventKind::text, store::text_event(masked_name(run, name), text, masked));
  });
}

Status Run::log_output(std::string_view text, Stream stream) noexcept {
  return guarded(run_, "log_output", [&](ActiveRun& run) { run.log_output(text, stream); });
}

Status Run::log_console(std::string_view text, Stream stream) noexcept {
  return guarded(run_, "log_console", [&](ActiveRun& run) { run.log_console(text, stream); });
}

Status Run::log_html(std::string_view html, bool replaces) noexcept {
  return guarded(run_, "log_html", [&](ActiveRun& run) {
    for (const Json& body : store::html_events(html, replaces))
      run.add_event(store::EventKind::html, body);
  });
}

Status Run::set_graph(std::string_view graph) noexcept {
  return guarded(run_, "set_graph", [&](ActiveRun& run) {
    check_fits_in_record(graph);
    run.log_detail("graph", graph);
  });
}

Status Run::set_git(const GitState& git) noexcept {
  return guarded(run_, "set_git",
                 [&](ActiveRun& run) { run.log_detail("git", agent::describe_git(git)); });
}

Status Run::hide_secret(std::string_view value) noexcept {
  return guarded(run_, "hide_secret", [&](ActiveRun& run) {
    if (value.size() > store::record_bytes_max) {
      throw Error(ErrorKind::invalid, concat("a secret is larger than the limit of ",
                                             store::format_bytes(store::record_bytes_max),
                                             "; give its parts one by one"));
    }
    run.hide_secret(value);
  });
}

Status Run::set_detail(std::string_view topic, const Value& value) noexcept {
  return guarded(run_, "set_detail", [&](ActiveRun& run) {
    store::check_name("topic", topic);
    run.log_detail(topic, json_of(value));
  });
}

Status Run::log_other(std::string_view name, const Value& value) noexcept {
  return guarded(run_, "log_other", [&](ActiveRun& run) {
    store::check_name("name", name);
    run.add_event(store::EventKind::other, {{"name", name}, {"value", json_of(value)}});
  });
}

Status Run::alert(std::string_view title, std::string_view text) noexcept {
  return guarded(run_, "alert", [&](ActiveRun& run) {
    store::check_name("alert's title", title);
    run.add_event(store::EventKind::alert,
                  store::AlertEvent{std::string(title), std::string(text)}.encode());
  });
}

std::optional<Artifact> Run::log_artifact(const std::filesystem::path& source,
                                          const ArtifactOptions& options) noexcept {
  std::optional<Artifact> made;
  std::ignore = guarded(run_, "log_artifact",
                        [&](ActiveRun& run) { made = agent::log_artifact(run, source, options); });
  return made;
}

Artifact Run::use_artifact(std::string_view reference) {
  return agent::use_artifact(require(run_), reference);
}

Status Run::set_name(std::string_view name) noexcept {
  return guarded(run_, "set_name", [&](ActiveRun& run) { run.set_name(name); });
}

Status Run::add_tags(const std::vector<std::string>& tags) noexcept {
  return guarded(run_, "add_tags", [&](ActiveRun& run) { run.add_tags(tags); });
}

PendingCheckpoint Run::checkpoint(std::int64_t step, const CheckpointOptions& options) {
  return {run_, step, options};
}

std::optional<Checkpoint> Run::resume() { return agent::resume(require(run_)); }

void Run::rewind(std::int64_t step) { agent::rewind(require(run_), step); }

Status Run::flush() noexcept {
  return guarded(run_, "flush", [](ActiveRun& run) { run.flush(); });
}

void Run::mark_complete() noexcept {
  if (run_) run_->mark_complete();
}

Status Run::end(State state, std::string_view error) noexcept {
  return guarded(run_, "end", [&](ActiveRun& run) { run.end(state, error); });
}

PendingCheckpoint::PendingCheckpoint(std::shared_ptr<ActiveRun> run, std::int64_t step,
                                     const CheckpointOptions& options)
    : run_(std::move(run)),
      path_(agent::begin_checkpoint(require(run_), step, options)),
      step_(step),
      options_(options) {}

PendingCheckpoint::~PendingCheckpoint() {
  if (run_ && !run_->is_forked_child()) store::try_remove_tree(path_);
}

void PendingCheckpoint::commit() {
  agent::commit_checkpoint(require(run_), path_, step_, options_);
  run_.reset();
}

}  // namespace waypost
