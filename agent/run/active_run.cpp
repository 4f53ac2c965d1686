#include "agent/run/active_run.hpp"

#include <tuple>

#include "agent/run/standard_streams.hpp"
#include "store/base/check.hpp"
#include "store/base/text.hpp"
#include "store/gc/maintenance.hpp"
#include "store/index/change_hints.hpp"
#include "store/read/labels.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/file_search.hpp"

namespace waypost::agent {

namespace {

constexpr std::size_t output_tail_bytes_max = 16 * store::kibibyte;

/// Returns this process's part of the capture. The leader describes the launch, the first rank on
/// each node samples that node, and every rank records its own output.
Capture capture_for_rank(const RunConfig& config, const AttemptPlacement& placement) {
  Capture capture = config.capture;
  if (!config.on_behalf_of.empty()) return Capture::nothing();
  if (placement.is_output_wrapped) capture.output = false;
  if (placement.is_leader) return capture;
  if (config.launch.local_rank != 0)
    capture.cpu = capture.gpu = capture.disk = capture.network = false;
  capture.command = capture.code = capture.git = capture.git_patch = false;
  capture.host = capture.packages = capture.job = false;
  return capture;
}

/// Returns a redactor that also knows every secret that this process's earlier runs have learned.
std::shared_ptr<store::Redactor> make_redactor(const RunConfig& config,
                                               const AttemptPlacement& placement,
                                               const store::Settings& settings) {
  // This is leaked, since a run may start while the process exits.
  static auto& newest = *new std::atomic<std::shared_ptr<store::Redactor>>();
  auto redactor = std::make_shared<store::Redactor>(
      std::vector{config.api_key, settings.get("comet", "api_key")},
      store::keys_of_store(config.store.root(), placement.key));
  if (const auto earlier = newest.load()) redactor->learn_from(*earlier);
  newest = redactor;
  return redactor;
}

bool is_this_process(const store::AttemptStart& other, const store::AttemptStart& own) {
  return other.host == own.host && other.process.pid == own.process.pid;
}

/// Teaches the redactor the values in a file of credentials, so that they are masked elsewhere too.
void add_secrets_of_file(store::Redactor& redactor, const Path& file) {
  try {
    redactor.redact_file(file.filename().native(), store::read_file(file, store::mebibyte));
  } catch (const Error&) {
    return;  // The file is large or is not text. It is still stored.
  }
}

void require_accepted(bool accepted) {
  if (!accepted)
    throw Error(ErrorKind::io, "this was dropped, because the store cannot be written");
}

}  // namespace

std::shared_ptr<ActiveRun> ActiveRun::start(const Options& options, const std::string& wrapper_id) {
  watch_forks_and_exit();
  std::shared_ptr<ActiveRun> run(new ActiveRun(options, store::Settings(), wrapper_id));
  add_open_run(run);
  if (wrapper_id.empty() && *run->capture().output) copy_standard_streams();
  return run;
}

ActiveRun::ActiveRun(const Options& options, const store::Settings& settings,
                     const std::string& wrapper_id)
    : config_(options, settings, wrapper_id),
      notifier_(options),
      placement_(place_attempt(config_)),
      redactor_(make_redactor(config_, placement_, settings)),
      late_secrets_(redactor_->known_count()),
      capture_(capture_for_rank(config_, placement_)) {
  const store::Filesystem filesystem = store::filesystem_of(folder());
  store::WriterOptions writing = writer_options();
  // A helper never queues, because a pool kills its workers when it is done.
  writing.writes_directly = writes_directly_ =
      placement_.start.logs_for_parent || config_.is_local_filesystem.value_or(filesystem.is_local);
  writer_ = std::make_unique<store::Writer>(folder(), placement_.attempt,
                                            encode_start(placement_.start), std::move(writing));
  // One hint serves a whole launch, and a thousand ranks should not write to one file.
  if (placement_.rank == 0 || !config_.launch.is_distributed) store::leave_change_hint(folder());
  if (!config_.name.empty()) set_name(config_.name);
  if (!config_.tags.empty()) add_tags(config_.tags);
  if (placement_.is_leader) {
    for (const std::string& warning : settings.warnings()) notifier_.warn(warning);
    report_start(filesystem);
    if (placement_.found) review_earlier_launches(*placement_.found);
  }
  if (placement_.found) recover_earlier_attempts(*placement_.found);
  view_ = std::make_unique<ExperimentView>(folder(), std::exchange(placement_.found, std::nullopt));
  record_repro_parent();
  share_secrets(true);
  if (placement_.start.is_wrapper) return;  // See wrapper.hpp.
  collector_ = std::make_unique<EnvironmentCollector>(*this, capture_);
  upload_supervisor_.emplace(config_, placement_, notifier_);
}

store::WriterOptions ActiveRun::writer_options() const {
  return {.journal_bytes = config_.journal_bytes,
          .warn = [notifier = notifier_](const std::string& line) { notifier.warn(line); }};
}

void ActiveRun::report_start(const store::Filesystem& filesystem) const {
  const std::string label = config_.name.empty() && placement_.found
                                ? store::experiment_label(*placement_.found)
                                : store::experiment_label(config_.name, placement_.key);
  notifier_.inform(concat(placement_.is_resumed ? "resuming" : "new", " experiment ", label, " in ",
                          config_.store.root()));
  if (filesystem.is_in_memory && (placement_.is_creator || config_.role == Role::training)) {
    notifier_.warn(concat(config_.store.root(),
                          " is on tmpfs, which is memory and may be erased when ",
                          "the job ends; choose a store on a disk with WAYPOST_STORE"));
  }
}

void ActiveRun::review_earlier_launches(const store::Experiment& found) {
  for (const std::string& problem : found.problems()) notifier_.warn_once("start", problem);
  for (const store::Attempt& other : found.attempts()) {
    if (other.state != State::running || other.role != Role::training ||
        other.rank != placement_.rank ||
        other.start.slurm_restart < placement_.start.slurm_restart ||
        is_this_process(other.start, placement_.start) || store::is_ancestor(other.start.process)) {
      continue;
    }
    notifier_.warn(
        concat("process ", other.start.process.pid, " on ", other.start.host, ", last seen at ",
               store::format_time(other.last_seen_ms), ", may still be training this experiment; ",
               "if so, only one of the two will be shown: stop one, or give each its own key"));
    break;
  }
  const std::string& project = found.creation().creator.project;
  if (!config_.project.empty() && config_.project != project && !found.has_only_wrappers()) {
    notifier_.warn(concat("the experiment stays in the project that it was created in, ",
                          project.empty() ? "the default one" : store::in_quotes(project)));
  }
  const store::Metadata metadata(found.history());
  for (const auto& [name, values] : metadata.parameters) {
    for (const store::ParameterValue& value : values) {
      if (found.attempts()[value.attempt].start.launch != placement_.start.launch) {
        earlier_params_[name].value = value.value;
      }
    }
  }
}

void ActiveRun::recover_earlier_attempts(store::Experiment& found) {
  // In a job that is small enough, the leader sees to all ranks.
  if (!placement_.is_leader && !found.is_sample()) return;
  const auto is_own = [&](const store::Attempt& attempt) {
    return placement_.is_leader || attempt.rank == placement_.rank;
  };
  const auto is_unproven = [&](const store::Attempt& attempt) {
    return is_own(attempt) && !attempt.is_terminated &&
           attempt.start.slurm_restart < placement_.start.slurm_restart;
  };
  try {
    // This attempt's own start may be the proof that its job was requeued.
    if (std::ranges::any_of(found.attempts(), is_unproven)) found.refresh(placement_.sample());
    for (const store::GcTask& task : placement_.is_leader
                                         ? store::plan_recovery(found)
                                         : store::plan_seals(found, placement_.rank)) {
      task.run();
    }
  } catch (const Error&) {
    return;  // Leftovers are read as they are, and `waypost gc` says what is wrong with them.
  }
}

// What a child has inherited is leaked and not destroyed: its threads do not exist in the child,
// and its locks may be held.
ActiveRun::~ActiveRun() {
  if (writer_fork_count_ != fork_count) std::ignore = writer_.release();
  if (!is_forked_child()) return;
  std::ignore = collector_.release();
  std::ignore = view_.release();
}

void ActiveRun::refuse_in_forked_child() const {
  if (!is_forked_child()) return;
  throw Error(ErrorKind::invalid,
              "a forked child cannot save, resume or rewind its parent's run; "
              "call start with the same key there first");
}

void ActiveRun::open_child_writer() {
  const store::MutexLock lock(child_mutex_);
  if (writer_fork_count_ == fork_count) return;
  store::AttemptStart start = placement_.start;
  start.logs_for_parent = true;
  start.process = store::this_process();
  // A data-loader worker leaves through `_exit`, which would lose a queue, so its writer has none.
  store::WriterOptions writing = writer_options();
  writing.seals = false;
  auto writer = std::make_unique<store::Writer>(
      folder(), next_attempt_id(folder(), config_.role, placement_.rank), encode_start(start),
      std::move(writing));
  std::ignore = writer_.release();  // See the destructor.
  writer_ = std::move(writer);
  writer_fork_count_ = fork_count.load();
}

void ActiveRun::record_repro_parent() {
  const std::optional<ReproContext>& repro = config_.repro;
  if (!repro || repro->is_resume() || placement_.is_resumed || !placement_.is_leader) return;
  // These bypass the redactor, which takes the parent's key for a secret if a variable with a
  // suspicious name holds it.
  const auto add = [&](const char* name, const Json& value) {
    require_accepted(writer().add_event(store::EventKind::other,
                                        store::dump({{"name", name}, {"value", value}})));
  };
  add("parent", repro->parent);
  if (repro->step) add("parent_step", *repro->step);
  const Path parent = repro->parent_folder(config_.store);
  if (!store::is_present(parent)) return;
  const store::Metadata metadata(store::Experiment(parent, store::RankSample()).history());
  if (config_.name.empty() && !metadata.name.empty()) set_name(repro->name_for(metadata.name));
  if (!metadata.tags.empty()) add_tags({metadata.tags.begin(), metadata.tags.end()});
}

void ActiveRun::share_secrets(bool waits) {
  if (!config_.channel) return;
  const std::size_t shared = shared_secrets_.exchange(redactor_->known_count());
  config_.channel->request_masking(redactor_->fingerprints(shared), waits);
}

void ActiveRun::propagate_new_secrets() {
  name_screen_.refresh();
  share_secrets(false);
  late_secrets_.check(*this);
}

void ActiveRun::hide_secret(std::string_view value) {
  redactor_->add_secret(value);
  propagate_new_secrets();
}

void ActiveRun::mark_secret_files(const std::vector<std::string>& paths) {
  if (!paths.empty()) writer().add(store::SecretEvent{paths});
}

void ActiveRun::make_records_readable() {
  constexpr std::chrono::milliseconds wait_max(5000);
  if (!writes_directly_) writer().sync(std::min(config_.disk_timeout, wait_max));
}

void ActiveRun::add_event(store::EventKind kind, Json body) {
  store::redact_event(*redactor_, kind, body);
  require_accepted(writer().add_event(kind, store::dump(body)));
  propagate_new_secrets();
}

void ActiveRun::log_params(const Json& map, const Json& extras) {
  Json event = store::params_event(map, extras);
  redactor_->redact_json(event);
  require_accepted(writer().add_event(store::EventKind::params, store::dump(event)));
  propagate_new_secrets();
  if (extras.value("source", "") == "auto-logged") return;  // Such as the current step.
  for (const Json& entry : event.at("values")) {
    const auto earlier = earlier_params_.find(entry.at("name"));
    if (earlier == earlier_params_.end()) continue;
    auto& [value, is_change_reported] = earlier->second;
    // The value is compared as a reader would get it back.
    const Json kept = store::parse_stored_json(store::dump(entry.at("value")));
    if (value == kept || is_change_reported.exchange(true)) continue;
    notifier_.warn(store::describe_change(earlier->first, value, kept));
  }
}

std::string ActiveRun::log_blocks(const store::FileAttributes& attributes,
                                  const std::function<void(const store::BlockSink&)>& read,
                                  const Path& source) {
  store::FileSearch search(*redactor_, source.empty() ? attributes.name : source.native());
  const auto read_and_search = [&](const store::BlockSink& take) {
    redactor_->pass_without_api_keys(read, [&](std::string_view block) {
      search.add(block);
      take(block);
    });
  };
  store::FileEvent event =
      store::store_file(folder(), placement_.attempt, attributes, read_and_search, source);
  const store::FileDigest digest{.hash = event.body.at("hash")};
  // The mark is written first, so that no uploader ever sees the file without it.
  if (search.holds_secret()) mark_secret_files({store::stored_path_of(digest)});
  store::redact_event(*redactor_, store::EventKind::file, event.body);
  require_accepted(writer().add_event(store::EventKind::file, store::dump(event.body), event.data));
  propagate_new_secrets();
  return digest.hash;
}

std::string ActiveRun::log_file(const Path& file, const store::FileAttributes& attributes) {
  std::error_code unknown;
  const std::filesystem::file_status status = std::filesystem::status(file, unknown);
  if (is_character_file(status) || is_block_file(status) || is_fifo(status)) {
    throw Error(ErrorKind::invalid, concat(file, is_fifo(status) ? " is a pipe" : " is a device",
                                           ", which may have no end; log a plain file"));
  }
  if (is_regular_file(status) && store::is_credential_file(file))
    add_secrets_of_file(*redactor_, file);
  const bool is_too_large = file_size(file, unknown) > store::masked_file_bytes_max && !unknown;
  if (attributes.is_config || (attributes.is_masked() && !is_too_large))
    return log_data(store::read_file(file, store::masked_file_bytes_max), attributes, file);
  return log_blocks(
      attributes, [&](const store::BlockSink& take) { store::for_each_block(file, take); }, file);
}

std::string ActiveRun::log_data(std::string_view bytes, const store::FileAttributes& attributes,
                                const Path& source) {
  std::string masked;
  if (attributes.is_masked() && bytes.size() <= store::masked_file_bytes_max)
    bytes = masked = store::without_secrets(*redactor_, attributes, std::string(bytes));
  const auto read = [&](const store::BlockSink& take) {
    for (std::size_t at = 0; at < bytes.size(); at += store::mebibyte)
      take(bytes.substr(at, store::mebibyte));
  };
  return log_blocks(attributes, read, source);
}

void ActiveRun::log_output(std::string_view text, Stream stream) {
  if (is_forked_child()) {  // One of the parent's threads may have held the lock.
    store_output(redactor_->redact_text(std::string(text)), stream);
    return;
  }
  const StreamCopyPause pause;
  const store::MutexLock lock(console_mutex_);
  mask_and_store(text, stream);
}

void ActiveRun::mask_and_store(std::string_view text, Stream stream) {
  store_output(maskers_[static_cast<std::size_t>(stream)].write(text, *redactor_), stream);
}

void ActiveRun::store_output(std::string_view masked, Stream stream, bool is_copy) {
  const store::OutputEvent event{.is_stderr = stream == Stream::err, .is_copy = is_copy};
  for (const std::string_view piece : store::split_utf8(masked, store::output_bytes_max)) {
    require_accepted(writer().add(event, piece));
  }
}

void ActiveRun::log_console(std::string_view text, Stream stream) {
  if (is_forked_child()) return;  // One of the parent's threads may have held the lock.
  const StreamCopyPause pause;
  const store::MutexLock lock(console_mutex_);
  if (filters_.empty()) return;
  const std::string lines = filters_[static_cast<std::size_t>(stream)].write(text);
  if (!lines.empty()) record_lines(lines, stream);
}

// Ranks mostly print the same text, so the standard output of all but the leader matters only if
// they end badly.
void ActiveRun::record_lines(std::string_view lines, Stream stream) {
  if (placement_.is_output_copy) {
    if (stream == Stream::err) store_output(tail_masker_.write(lines, *redactor_), stream, true);
    return;
  }
  const bool is_other_rank =
      !placement_.is_leader && config_.role == Role::training && *capture_.output;
  if (stream == Stream::err || !is_other_rank) {
    mask_and_store(lines, stream);
    return;
  }
  // The tail is masked before it is cut, since a part of a secret would not be recognized.
  output_tail_ += tail_masker_.write(lines, *redactor_);
  if (output_tail_.size() > 2 * output_tail_bytes_max)
    output_tail_.erase(0, output_tail_.find('\n', output_tail_.size() - output_tail_bytes_max));
}

void ActiveRun::finish_capturing(State state) noexcept {
  try {
    if (collector_) collector_->finish();
    const StreamCopyPause pause;
    // A signal handler may have called `exit` while this very thread held the lock.
    if (pause.is_nested) return;
    const store::MutexLock lock(console_mutex_);
    WAYPOST_CHECK(filters_.size() == maskers_.size());
    std::vector<TerminalFilter> filters = std::exchange(filters_, {});
    for (const Stream stream : {Stream::out, Stream::err}) {
      const auto index = static_cast<std::size_t>(stream);
      record_lines(filters[index].finish(), stream);
      if (state != State::finished) mask_and_store(std::exchange(output_tail_, {}), Stream::out);
      store_output(maskers_[index].finish(*redactor_), stream);
    }
  } catch (const std::exception&) {
    return;  // The writer has counted what it dropped, and closing reports that.
  }
}

void ActiveRun::log_detail(std::string_view topic, const Json& value) {
  if (topic == "child_ends") has_child_ends_ = true;
  add_event(store::EventKind::detail, {{"topic", topic}, {"value", value}});
}

void ActiveRun::set_name(std::string_view name) {
  store::check_name("experiment name", name);
  add_event(store::EventKind::name, {{"name", name}});
}

void ActiveRun::add_tags(const std::vector<std::string>& tags) {
  for (const std::string& tag : tags) store::check_name("tag", tag);
  add_event(store::EventKind::tags, {{"tags", tags}});
}

void ActiveRun::flush() {
  late_secrets_.check(*this);
  if (writer_fork_count_ == fork_count) writer_->flush(config_.disk_timeout);
}

void ActiveRun::report_doubt(State state, std::string_view error) const noexcept try {
  store::ExperimentStatus status{.state = state, .error = std::string(error)};
  // Only a reader of the children's records can tell what their ends mean.
  if (state == State::finished && has_child_ends_)
    status = store::Experiment(folder(), placement_.sample()).history().status;
  if (status.state != State::unknown || status.error.empty()) return;
  const std::string doubt = store::last_line_of(status.error);
  notifier_.warn(concat("the run's state is unknown: ", redactor_->redact_text(doubt)));
} catch (const std::exception&) {
  return;  // The end is recorded, and `waypost show` gives the state.
}

void ActiveRun::end(State state, std::string_view error) {
  if (state == State::running || state == State::dead) {
    throw Error(ErrorKind::invalid, "a run ends as finished, failed, preempted or unknown");
  }

  const std::string body = store::dump(
      store::EndEvent{state, redactor_->redact_text(std::string(error)), is_complete_}.encode());
  if (is_forked_child()) {
    if (writer_fork_count_ == fork_count) writer_->close(body, config_.disk_timeout);
    return;
  }
  std::call_once(end_once_, [&] {
    finish_capturing(state);
    late_secrets_.finish(*this, state == State::preempted);
    try {
      writer_->close(body, config_.disk_timeout);
    } catch (const Error&) {
      failure_at_end_ = std::current_exception();
    }
    try {
      if (upload_supervisor_) upload_supervisor_->finish(!failure_at_end_);
    } catch (const std::exception& failure) {
      notifier_.warn(concat("the upload was not finished: ", failure.what()));
    }
    if (state == State::failed && config_.role == Role::training && placement_.is_leader)
      notifier_.advise_after_failure(placement_.key, config_.store);
    report_doubt(state, error);
  });
  if (failure_at_end_) std::rethrow_exception(failure_at_end_);
}

}  // namespace waypost::agent
