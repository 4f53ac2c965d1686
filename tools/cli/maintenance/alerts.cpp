// `waypost alerts`: reports each alert of tools/query/alerts.hpp once, by printing it or by running
// the user's command. What has been reported is listed in the user's state folder, so that each
// member of a team hears of it, and a read-only store will do.

#include "tools/query/alerts.hpp"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>

#include "agent/os/spawning.hpp"
#include "store/base/hash.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/index/index.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/query/filter.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::cli {
namespace {

using AlertClock = std::chrono::steady_clock;

/// The ids that have been reported for one store and one command, a line for each. It holds a lock
/// while it exists, so that two passes take turns. Where locks do not work, an alert may come
/// twice.
class ReportedAlerts {
 public:
  ReportedAlerts(const store::Store& store, const std::string& command)
      : path_(uploader::make_state_folder("alerts") /
              store::content_hash(concat(std::filesystem::canonical(store.root()), "\n", command))),
        file_(open_or_create(path_)) {
    while (!file_.try_lock()) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    std::string text;
    file_.for_each_block([&](std::string_view block) { text += block; });
    for (const std::string_view id : store::split(text, "\n")) ids_.emplace(id);
    size_ = text.size();
  }

  [[nodiscard]] bool has(const std::string& id) const { return ids_.contains(id); }

  void add(const std::string& id) {
    // The line end comes first, so that a line which a crash has torn spoils no other.
    const std::string line = "\n" + id;
    file_.write_at(size_, line);
    size_ += line.size();
  }

 private:
  static store::File open_or_create(const Path& path) {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (descriptor < 0) store::throw_system_error("create", path);
    ::close(descriptor);
    return store::File::open_to_write(path);
  }

  Path path_;
  store::File file_;
  std::set<std::string> ids_;
  std::uint64_t size_ = 0;
};

/// Runs the command with the shell, and with `input` on its stdin. Throws unless it succeeds.
void run_with_input(const std::string& command, const std::string& input) {
  const store::TempFolder scratch;
  const Path file = scratch.path() / "alert.json";
  store::write_synced(file, input);
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) store::throw_system_error("read", file);
  pid_t child = 0;
  const int failure = agent::spawn({"/bin/sh", "-c", command}, agent::environment_with({}),
                                   {descriptor, STDOUT_FILENO, STDERR_FILENO}, child,
                                   agent::SignalDelivery::same_group);
  ::close(descriptor);
  errno = failure;
  if (failure != 0) store::throw_system_error("start", "/bin/sh");
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  if (status == 0) return;
  throw Error(ErrorKind::io, WIFEXITED(status)
                                 ? concat("the command exited with status ", WEXITSTATUS(status))
                                 : concat("the command was ended by signal ", WTERMSIG(status)));
}

class AlertReporter {
 public:
  AlertReporter(const store::Store& store, const AlertsArguments& arguments)
      : store_(&store), arguments_(&arguments) {
    if (!arguments.keys.empty()) keys_ = select_keys(store, arguments.keys);
  }

  /// Reports what is new, and returns whether all of it could be.
  bool report_new() {
    std::optional<ReportedAlerts> reported;
    if (!arguments_->all) reported.emplace(*store_, arguments_->command);
    is_complete_ = true;
    const AlertClock::time_point start = AlertClock::now();
    const std::vector<Json> found = find_new(reported);
    scan_time_ = AlertClock::now() - start;
    for (const Json& alert : found) {
      const std::string id = alert.at("id");
      try {
        if (!arguments_->skips) report(alert);
        if (is_output_closed()) break;
        if (reported) reported->add(id);
      } catch (const Error& error) {
        retry_times_[id] = AlertClock::now() + std::chrono::minutes(1);
        print_error(concat("an alert of ", label_of(alert), " stays due: ", error.what()));
        is_complete_ = false;
      }
    }
    return is_complete_;
  }

  /// Returns how long the last pass took to read the store.
  [[nodiscard]] AlertClock::duration scan_time() const { return scan_time_; }

 private:
  static std::string label_of(const Json& alert) {
    const Json& name = alert.at("name");
    return store::experiment_label(name.is_null() ? "" : name.get<std::string>(),
                                   alert.at("key").get<std::string>());
  }

  /// The filter is applied at each pass, since experiments begin and change meanwhile.
  [[nodiscard]] std::optional<std::set<std::string>> chosen_keys() const {
    std::optional<std::set<std::string>> chosen;
    if (keys_) chosen.emplace(keys_->begin(), keys_->end());
    if (arguments_->where.empty()) return chosen;
    std::set<std::string> matches;
    for (const std::string& key :
         query::find_matches(*store_, parse_where(arguments_->where)).keys) {
      if (!chosen || chosen->contains(key)) matches.insert(key);
    }
    return matches;
  }

  std::vector<Json> find_new(const std::optional<ReportedAlerts>& reported) {
    const std::optional<std::set<std::string>> chosen = chosen_keys();
    std::vector<Json> found;
    const auto add = [&](const store::Summary& summary) {
      if (chosen ? !chosen->contains(summary.key) : summary.is_archived) return;
      for (const query::Alert& alert : query::alerts_of(summary)) {
        const auto retry = retry_times_.find(alert.id);
        const bool must_wait = retry != retry_times_.end() && AlertClock::now() < retry->second;
        if (!must_wait && !(reported && reported->has(alert.id)))
          found.push_back(to_json(alert, summary));
      }
    };
    for (const std::string& failure : store::for_each_summary(*store_, add)) {
      if (chosen && !chosen->contains(failure.substr(0, failure.find(':')))) continue;
      if (failures_.insert(failure).second) print_error(failure);
      is_complete_ = false;
    }
    std::ranges::stable_sort(
        found, {}, [](const Json& alert) { return alert.at("time").get<std::int64_t>(); });
    return found;
  }

  void report(Json alert) {
    // The command may send the alert anywhere.
    if (const std::string key = alert.at("key"); key != filtered_key_) {
      filter_.emplace(store::Experiment(store_->folder_of(key)));
      filtered_key_ = key;
    }
    for (const char* field : {"title", "text", "name", "project"}) {
      if (alert.at(field).is_string()) alert[field] = filter_->redact_text(alert.at(field));
    }
    const std::string json = store::dump(alert) + "\n";
    if (!arguments_->command.empty()) run_with_input(arguments_->command, json);
    if (arguments_->as_json) {
      print(json);
    } else {
      const std::string kind = alert.at("kind");
      const std::string text = kind == "user" ? alert.at("text").get<std::string>() : "";
      print_line(concat(store::format_time(alert.at("time")), "  ", label_of(alert), "  ", kind,
                        ": ", alert.at("title").get<std::string>(), text.empty() ? "" : ": ",
                        text));
    }
    flush_output();
  }

  const store::Store* store_;
  const AlertsArguments* arguments_;
  std::optional<std::vector<std::string>> keys_;
  /// When to try again each alert for which the command has failed.
  std::map<std::string, AlertClock::time_point> retry_times_;
  std::set<std::string> failures_;
  std::optional<store::OutboundFilter> filter_;
  std::string filtered_key_;
  AlertClock::duration scan_time_{};
  bool is_complete_ = true;
};

}  // namespace

int alerts(const std::string& store_path, const AlertsArguments& arguments) {
  const store::Store store = existing_store(store_path);
  AlertReporter reporter(store, arguments);
  bool is_complete = true;
  do {
    const AlertClock::time_point start = AlertClock::now();
    is_complete = reporter.report_new();
    // Following takes a twentieth of a core at most, because a login node is shared.
    const AlertClock::time_point next =
        start + std::max<AlertClock::duration>(20 * reporter.scan_time(), std::chrono::seconds(2));
    while (arguments.follow && AlertClock::now() < next) {
      if (!wait_unless_output_closed()) return exit_ok;
    }
  } while (arguments.follow);
  return is_complete ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
