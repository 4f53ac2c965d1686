#include "agent/run/active_run.hpp"

#include "agent/run/standard_streams.hpp"
#include "store/base/text.hpp"
#include "store/gc/maintenance.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/file_search.hpp"

namespace waypost::agent {

namespace {

using store::concat;
using store::Json;

constexpr std::size_t held_output_bytes_max = 16 * store::kibibyte;

/// One rank describes the launch, one on each node watches that node, and each has its own output.
Capture share_of_capture(const RunConfig& request, const AttemptPlacement& placement) {
  Capture share = request.capture;
  if (!request.on_behalf_of.empty()) return Capture::nothing();
  if (placement.is_output_wrapped) share.output = false;
  if (placement.is_leader) return share;
  if (request.launch.local_rank != 0) share.cpu = share.gpu = share.disk = share.network = false;
  share.command = share.code = share.git = share.git_patch = false;
  share.host = share.packages = share.job = false;
  return share;
}

/// A secret that one run of this process has learned is a secret to the later ones too.
std::shared_ptr<store::Redactor> make_redactor(const RunConfig& request,
                                               const AttemptPlacement& placement,
                                               const store::Settings& settings) {
  // It is never destroyed, since a run may start while the process exits.
  static auto& newest = *new std::atomic<std::shared_ptr<store::Redactor>>();
  auto redactor = std::make_shared<store::Redactor>(
      std::vector{request.api_key, settings.get("comet", "api_key")},
      store::keys_of_store(request.store.root(), placement.key));
  if (const auto earlier = newest.load()) redactor->learn_from(*earlier);
  newest = redactor;
  return redactor;
}

bool is_this_process(const store::AttemptStart& other, const store::AttemptStart& own) {
  return other.host == own.host && other.process.pid == own.process.pid;
}

/// The values in a file of credentials are secrets wherever else they turn up.
void learn_from_file(store::Redactor& redactor, const store::Path& file) {
  try {
    redactor.redact_file(file.filename().native(), store::read_file(file, store::mebibyte));
  } catch (const Error&) {
    return;  // It is no small text, and is kept here all the same.
  }
}

void require_accepted(bool accepted) {
  if (!accepted) throw Error(ErrorKind::io, "dropped: the store cannot be written");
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
    : request_(options, settings, wrapper_id),
      messages_(options),
      admission_(place_attempt(request_)),
      redactor_(make_redactor(request_, admission_, settings)),
      late_secrets_(redactor_->known_count()),
      capture_(share_of_capture(request_, admission_)) {
  const store::Filesystem filesystem = store::filesystem_of(folder());
  store::WriterOptions writing = writer_options();
  // A pool kills its workers when it is done, which would lose a queue.
  writing.writes_directly = writes_directly_ =
      admission_.start.logs_for_parent ||
      request_.is_local_filesystem.value_or(filesystem.is_local);
  writer_ = std::make_unique<store::Writer>(folder(), admission_.attempt,
                                            encode_start(admission_.start), std::move(writing));
  if (!request_.name.empty()) set_name(request_.name);
  if (!request_.tags.empty()) add_tags(request_.tags);
  if (admission_.is_leader) {
    for (const std::string& warning : settings.warnings()) messages_.warn(warning);
    introduce(filesystem);
    if (admission_.found) learn_from_earlier_launches(*admission_.found);
  }
  admission_.found.reset();
  record_parent();
  share_secrets(true);
  if (admission_.start.is_wrapper) return;  // See wrapper.hpp.
  observer_ = std::make_unique<EnvironmentCollector>(*this, capture_);
  online_.emplace(request_, admission_, messages_);
}

store::WriterOptions ActiveRun::writer_options() const {
  return {.journal_bytes = request_.journal_bytes,
          .warn = [messages = messages_](const std::string& line) { messages.warn(line); }};
}

void ActiveRun::introduce(const store::Filesystem& filesystem) const {
  messages_.note(concat(admission_.is_resumed ? "resuming" : "new", " experiment ", admission_.key,
                        " in ", request_.store.root()));
  if (filesystem.is_in_memory && (admission_.is_creator || request_.role == Role::training)) {
    messages_.warn(concat(request_.store.root(), " is on tmpfs, which is memory and may go with ",
                          "the job; choose a store on a disk with WAYPOST_STORE"));
  }
}

void ActiveRun::learn_from_earlier_launches(const store::Experiment& found) {
  for (const std::string& problem : found.problems()) messages_.warn_once("start", problem);
  for (const store::Attempt& other : found.attempts()) {
    if (other.state != State::running || other.role != Role::training ||
        other.rank != admission_.rank ||
        other.start.slurm_restart < admission_.start.slurm_restart ||
        is_this_process(other.start, admission_.start) || store::is_ancestor(other.start.process)) {
      continue;
    }
    messages_.warn(
        concat("process ", other.start.process.pid, " on ", other.start.host, ", last seen at ",
               store::format_time(other.last_seen_ms), ", may still be training this experiment; ",
               "if so, only one of the two will be shown: stop one, or give each its own key"));
    break;
  }
  const std::string& project = found.origin().creator.project;
  if (!request_.project.empty() && request_.project != project && !found.has_only_wrappers()) {
    messages_.warn(concat("the experiment stays in the project that it was created in, ",
                          project.empty() ? "the default one" : store::in_quotes(project)));
  }
  const store::Metadata metadata(found.history());
  for (const auto& [name, values] : metadata.parameters) {
    for (const store::ParameterValue& value : values) {
      if (found.attempts()[value.attempt].start.launch != admission_.start.launch) {
        earlier_params_[name].value = value.value;
      }
    }
  }
  try {
    // Read again, since this attempt's own start may be the proof that its job was requeued.
    const bool has_new_proof = admission_.start.slurm_restart > 0;
    for (const store::GcTask& task : has_new_proof
                                         ? store::plan_recovery(store::Experiment(folder()))
                                         : store::plan_recovery(found)) {
      task.run();
    }
  } catch (const Error&) {
    return;  // Leftovers are read as they are, and `waypost gc` says what is wrong with them.
  }
}

ActiveRun::~ActiveRun() {
  if (writer_fork_count_ != fork_count) forget_inherited_writer();
  if (is_forked_child()) [[maybe_unused]]
    const EnvironmentCollector* const threadless = observer_.release();
}

/// The parent's writer has no thread here, and its locks may be held: it cannot be destroyed.
void ActiveRun::forget_inherited_writer() {
  [[maybe_unused]] const store::Writer* const inherited = writer_.release();
}

void ActiveRun::open_child_writer() {
  const std::scoped_lock lock(child_mutex_);
  if (writer_fork_count_ == fork_count) return;
  store::AttemptStart start = admission_.start;
  start.logs_for_parent = true;
  start.process = store::this_process();
  // Data-loader workers leave through `_exit`, which would lose a queue, so this one has none.
  store::WriterOptions writing = writer_options();
  writing.seals = false;
  auto writer = std::make_unique<store::Writer>(
      folder(), next_attempt_id(folder(), request_.role, admission_.rank), encode_start(start),
      std::move(writing));
  forget_inherited_writer();
  writer_ = std::move(writer);
  writer_fork_count_ = fork_count.load();
}

void ActiveRun::record_parent() {
  const std::optional<ReproContext>& repetition = request_.repetition;
  if (!repetition || repetition->is_resume() || admission_.is_resumed || !admission_.is_leader)
    return;
  // Not cleaned, since a variable with a suspect name may hold the parent's key.
  const auto add = [&](const char* name, const Json& value) {
    require_accepted(writer().add_event(store::EventKind::other,
                                        store::dump({{"name", name}, {"value", value}})));
  };
  add("parent", repetition->parent);
  if (repetition->step) add("parent_step", *repetition->step);
  const store::Path parent = repetition->parent_folder(request_.store);
  if (!store::is_present(parent)) return;
  const store::Metadata labels(store::Experiment(parent).history());
  if (request_.name.empty() && !labels.name.empty()) set_name(repetition->name_for(labels.name));
  if (!labels.tags.empty()) add_tags({labels.tags.begin(), labels.tags.end()});
}

void ActiveRun::share_secrets(bool waits) {
  if (!request_.invitation) return;
  const std::size_t shared = shared_secrets_.exchange(redactor_->known_count());
  request_.invitation->ask_to_mask(redactor_->fingerprints(shared), waits);
}

void ActiveRun::note_new_secrets() {
  share_secrets(false);
  late_secrets_.check(*this);
}

void ActiveRun::hide_secret(std::string_view value) {
  redactor_->add_secret(value);
  note_new_secrets();
}

void ActiveRun::mark_secret_files(const std::vector<std::string>& paths) {
  if (!paths.empty())
    writer().add_control_event(store::EventKind::secret, store::dump({{"files", paths}}));
}

void ActiveRun::make_records_readable() {
  constexpr std::chrono::milliseconds wait_max(5000);
  if (!writes_directly_) writer().sync(std::min(request_.disk_timeout, wait_max));
}

void ActiveRun::add_event(store::EventKind kind, Json body) {
  store::redact_event(*redactor_, kind, body);
  require_accepted(writer().add_event(kind, store::dump(body)));
  note_new_secrets();
}

void ActiveRun::log_params(const Json& map, const Json& extras) {
  Json event = store::params_event(map, extras);
  redactor_->redact_json(event);
  require_accepted(writer().add_event(store::EventKind::params, store::dump(event)));
  note_new_secrets();
  if (extras.value("source", "") == "auto-logged") return;  // Such as the current step.
  for (const Json& entry : event.at("values")) {
    const auto earlier = earlier_params_.find(entry.at("name"));
    if (earlier == earlier_params_.end()) continue;
    auto& [value, is_change_said] = earlier->second;
    // As it would be read back.
    const Json kept = store::parse_stored_json(store::dump(entry.at("value")));
    if (value == kept || is_change_said.exchange(true)) continue;
    messages_.warn(store::describe_change(earlier->first, value, kept));
  }
}

std::string ActiveRun::log_blocks(const store::FileAttributes& label,
                                  const std::function<void(const store::BlockSink&)>& read,
                                  const store::Path& source) {
  store::FileSearch search(*redactor_, source.empty() ? label.name : source.native());
  const auto read_and_search = [&](const store::BlockSink& take) {
    redactor_->pass_without_api_keys(read, [&](std::string_view block) {
      search.add(block);
      take(block);
    });
  };
  store::FileEvent event =
      store::store_file(folder(), admission_.attempt, label, read_and_search, source);
  const store::FileDigest digest{.hash = event.body.at("hash")};
  // The mark goes first, so that no uploader ever sees the file without it.
  if (search.holds_secret()) mark_secret_files({store::stored_path_of(digest)});
  store::redact_event(*redactor_, store::EventKind::file, event.body);
  require_accepted(writer().add_event(store::EventKind::file, store::dump(event.body), event.data));
  note_new_secrets();
  return digest.hash;
}

std::string ActiveRun::log_file(const store::Path& file, const store::FileAttributes& label) {
  std::error_code unknown;
  const std::filesystem::file_status status = std::filesystem::status(file, unknown);
  if (is_character_file(status) || is_block_file(status)) {
    throw Error(ErrorKind::invalid,
                concat(file, " is a device, which may have no end; log a plain file"));
  }
  if (is_regular_file(status) && store::is_credential_file(file)) learn_from_file(*redactor_, file);
  const bool is_too_large = file_size(file, unknown) > store::masked_file_bytes_max && !unknown;
  if (label.is_config || (label.is_masked() && !is_too_large))
    return log_data(store::read_file(file, store::masked_file_bytes_max), label, file);
  return log_blocks(
      label, [&](const store::BlockSink& take) { store::for_each_block(file, take); }, file);
}

std::string ActiveRun::log_data(std::string_view bytes, const store::FileAttributes& label,
                                const store::Path& source) {
  std::string masked;
  if (label.is_masked() && bytes.size() <= store::masked_file_bytes_max)
    bytes = masked = store::without_secrets(*redactor_, label, std::string(bytes));
  const auto read = [&](const store::BlockSink& take) {
    for (std::size_t at = 0; at < bytes.size(); at += store::mebibyte)
      take(bytes.substr(at, store::mebibyte));
  };
  return log_blocks(label, read, source);
}

void ActiveRun::log_output(std::string_view text, Stream stream) {
  if (is_forked_child()) {  // A thread that is not here may hold the lock.
    store_output(redactor_->redact_text(std::string(text)), stream);
    return;
  }
  const std::scoped_lock lock(console_mutex_);
  store_output(maskers_[static_cast<std::size_t>(stream)].write(text, *redactor_), stream);
}

void ActiveRun::store_output(std::string_view masked, Stream stream, bool is_copy) {
  Json fields{{"stderr", stream == Stream::err}};
  if (is_copy) fields["copy"] = true;
  const std::string body = store::dump(fields);
  for (const std::string_view piece : store::split_utf8(masked, store::output_bytes_max)) {
    require_accepted(writer().add_event(store::EventKind::output, body, piece));
  }
}

void ActiveRun::log_console(std::string_view text, Stream stream) {
  if (is_forked_child()) return;  // A thread that is not here may hold the lock.
  const std::scoped_lock lock(console_mutex_);
  if (consoles_.empty()) return;
  const std::string lines = consoles_[static_cast<std::size_t>(stream)].write(text);
  if (!lines.empty()) keep_lines(lines, stream);
}

/// Ranks mostly print the same, so the others' standard output matters only if they end badly.
void ActiveRun::keep_lines(std::string_view lines, Stream stream) {
  if (admission_.is_output_copy) {
    if (stream == Stream::err) store_output(held_masker_.write(lines, *redactor_), stream, true);
    return;
  }
  const bool is_other_rank =
      !admission_.is_leader && request_.role == Role::training && *capture_.output;
  if (stream == Stream::err || !is_other_rank) {
    log_output(lines, stream);
    return;
  }
  // It is masked before it is cut, since a part of a secret would not be recognized.
  held_output_ += held_masker_.write(lines, *redactor_);
  if (held_output_.size() > 2 * held_output_bytes_max)
    held_output_.erase(0, held_output_.find('\n', held_output_.size() - held_output_bytes_max));
}

void ActiveRun::finish_capturing(State state) noexcept {
  try {
    if (observer_) observer_->finish();
    const std::scoped_lock lock(console_mutex_);
    std::vector<TerminalFilter> consoles = std::exchange(consoles_, {});
    for (const Stream stream : {Stream::out, Stream::err}) {
      const auto index = static_cast<std::size_t>(stream);
      keep_lines(consoles[index].finish(), stream);
      if (state != State::finished) log_output(std::exchange(held_output_, {}), Stream::out);
      store_output(maskers_[index].finish(*redactor_), stream);
    }
  } catch (const std::exception&) {
    return;  // The writer has counted what it dropped, and closing reports that.
  }
}

void ActiveRun::log_detail(std::string_view topic, const Json& value) {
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
  if (writer_fork_count_ == fork_count) writer_->flush(request_.disk_timeout);
}

void ActiveRun::end(State state, std::string_view error) {
  if (state == State::running || state == State::dead) {
    throw Error(ErrorKind::invalid, "a run ends as finished, failed or preempted");
  }

  const std::string body = store::dump(
      {{"state", store::name_of(state)},
       {"error", redactor_->redact_text(std::string(error)).substr(0, store::error_bytes_max)}});
  if (is_forked_child()) {
    if (writer_fork_count_ == fork_count) writer_->close(body, request_.disk_timeout);
    return;
  }
  std::call_once(ending_, [&] {
    finish_capturing(state);
    late_secrets_.finish(*this, state == State::preempted);
    try {
      writer_->close(body, request_.disk_timeout);
    } catch (const Error&) {
      failure_at_end_ = std::current_exception();
    }
    try {
      if (online_) online_->finish(!failure_at_end_);
    } catch (const std::exception& failure) {
      messages_.warn(concat("the upload was not finished: ", failure.what()));
    }
    if (state == State::failed && request_.role == Role::training && admission_.is_leader)
      messages_.advise_after_failure(admission_.key, request_.store);
  });
  if (failure_at_end_) std::rethrow_exception(failure_at_end_);
}

}  // namespace waypost::agent
