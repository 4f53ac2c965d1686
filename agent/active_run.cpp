#include "agent/active_run.hpp"

#include <pthread.h>

#include <cstdlib>

#include "agent/host.hpp"
#include "store/logged_files.hpp"
#include "store/maintenance.hpp"
#include "store/metadata.hpp"
#include "store/text.hpp"

namespace waypost::agent {

std::atomic<unsigned> fork_count = 0;

namespace {

using store::concat;
using store::Json;

/// `exit` unwinds no stack, so a `Run` on one would lose what is queued, and its end record.
class RunsToEndAtExit {
 public:
  static void add(const std::shared_ptr<ActiveRun>& run) {
    const std::scoped_lock lock(instance().mutex_);
    std::erase_if(instance().runs_, [](const auto& old) { return old.expired(); });
    instance().runs_.emplace_back(run);
  }

  static RunsToEndAtExit& instance() {
    static auto* const only = new RunsToEndAtExit;  // Never destroyed: it works during `exit`.
    return *only;
  }

 private:
  RunsToEndAtExit() {
    pthread_atfork([] { instance().mutex_.lock(); }, [] { instance().mutex_.unlock(); },
                   [] {
                     ++fork_count;
                     instance().mutex_.unlock();
                   });
    on_exit([](int status, void* /*unused*/) { instance().end_all(status); }, nullptr);
  }

  void end_all(int status) {
    std::unique_lock lock(mutex_);
    const auto runs = runs_;
    lock.unlock();
    for (const auto& weak : runs) {
      const std::shared_ptr<ActiveRun> run = weak.lock();
      try {
        if (run && status == 0) run->end(State::finished, "");
        if (run && status != 0) run->end(State::failed, concat("exited with status ", status));
      } catch (const std::exception& error) {
        run->messages().warn_once("end", concat("end: ", error.what()));
      }
    }
  }

  std::mutex mutex_;
  std::vector<std::weak_ptr<ActiveRun>> runs_;
};

}  // namespace

void require_accepted(bool accepted) {
  if (!accepted) throw Error(ErrorKind::io, "dropped: the store cannot be written");
}

std::shared_ptr<ActiveRun> ActiveRun::start(const Options& options) {
  RunsToEndAtExit::instance();
  std::shared_ptr<ActiveRun> run(new ActiveRun(options, store::Settings()));
  RunsToEndAtExit::add(run);
  return run;
}

ActiveRun::ActiveRun(const Options& options, const store::Settings& settings)
    : request_(options, settings), messages_(options), admission_(admit(request_)) {
  const store::Filesystem filesystem = store::filesystem_of(folder());
  store::WriterOptions writing = writer_options();
  writing.writes_directly = request_.is_local_filesystem.value_or(filesystem.is_local);
  writer_ = std::make_unique<store::Writer>(folder(), admission_.attempt,
                                            encode_start(admission_.start), std::move(writing));
  if (!request_.name.empty()) set_name(request_.name);
  if (!request_.tags.empty()) add_tags(request_.tags);
  if (admission_.is_leader) {
    for (const std::string& warning : settings.warnings()) messages_.warn(warning);
    introduce(filesystem);
    if (request_.logs_host) log_detail("host", describe_host());
    if (admission_.found) learn_from_earlier_launches(*admission_.found);
  }
  admission_.found.reset();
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
        store::is_ancestor(other.start.process)) {
      continue;
    }
    messages_.warn(concat("process ", other.start.process.pid, " on ", other.start.host,
                          ", last seen at ", store::format_time(other.last_seen_ms),
                          ", may still be training this experiment; ",
                          "if so, their points mix: stop one, or give each its own key"));
    break;
  }
  const std::string& project = found.origin().creator.project;
  if (!request_.project.empty() && request_.project != project) {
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
    for (const store::Chore& chore : has_new_proof
                                         ? store::leftover_chores(store::Experiment(folder()))
                                         : store::leftover_chores(found)) {
      chore.run();
    }
  } catch (const Error&) {
    return;  // Leftovers are read as they are, and `waypost gc` says what is wrong with them.
  }
}

ActiveRun::~ActiveRun() {
  if (writer_fork_count_ != fork_count) forget_inherited_writer();
}

/// The parent's writer has no thread here, and its locks may be held: it cannot be destroyed.
void ActiveRun::forget_inherited_writer() {
  [[maybe_unused]] const store::Writer* const inherited = writer_.release();
}

void ActiveRun::open_child_writer() {
  const std::scoped_lock lock(child_mutex_);
  if (writer_fork_count_ == fork_count) return;
  store::AttemptStart start = admission_.start;
  start.is_fork = true;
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

void ActiveRun::add_event(std::string_view kind, const Json& body) {
  require_accepted(writer().add_event(kind, store::dump(body)));
}

void ActiveRun::log_params(const Json& map) {
  const Json event = store::params_event(map);
  add_event("params", event);
  for (const Json& entry : event.at("values")) {
    const auto earlier = earlier_params_.find(entry.at("name"));
    if (earlier == earlier_params_.end()) continue;
    auto& [value, is_change_said] = earlier->second;
    if (value == entry.at("value") || is_change_said.exchange(true)) continue;
    messages_.warn(store::describe_change(earlier->first, value, entry.at("value")));
  }
}

void ActiveRun::log_file(const store::Path& file, const store::FileLabel& label) {
  const store::FileEvent event =
      store::take_file(folder(), admission_.attempt, label,
                       [&](const store::BlockSink& take) { store::for_each_block(file, take); });
  require_accepted(writer().add_event("file", store::dump(event.body), event.data));
}

void ActiveRun::log_detail(std::string_view topic, const Json& value) {
  add_event("detail", {{"topic", topic}, {"value", value}});
}

void ActiveRun::set_name(std::string_view name) {
  store::check_name("experiment name", name);
  add_event("name", {{"name", name}});
}

void ActiveRun::add_tags(const std::vector<std::string>& tags) {
  for (const std::string& tag : tags) store::check_name("tag", tag);
  add_event("tags", {{"tags", tags}});
}

void ActiveRun::flush() {
  if (writer_fork_count_ == fork_count) writer_->flush(request_.disk_timeout);
}

void ActiveRun::end(State state, std::string_view error) {
  if (state == State::running || state == State::dead) {
    throw Error(ErrorKind::invalid, "a run ends as finished, failed or preempted");
  }

  const std::string body = store::dump(
      {{"state", store::name_of(state)}, {"error", error.substr(0, store::error_bytes_max)}});
  if (is_forked_child()) {
    if (writer_fork_count_ == fork_count) writer_->close(body, request_.disk_timeout);
    return;
  }
  std::call_once(ending_, [&] {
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
  });
  if (failure_at_end_) std::rethrow_exception(failure_at_end_);
}

}  // namespace waypost::agent
