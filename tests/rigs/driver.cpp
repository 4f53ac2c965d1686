// Lets a Python test use the C++ API: a JSON command a line on stdin, a JSON reply a line on
// stdout.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <map>
#include <optional>
#include <thread>

#include <waypost/waypost.hpp>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace {

namespace store = waypost::store;
using store::Json;
using waypost::Run;

template <typename Value>
std::optional<Value> optional_of(const Json& command, const char* name) {
  return command.contains(name) ? std::optional(command.at(name).get<Value>()) : std::nullopt;
}

Json reply_of(const waypost::Status& status) {
  return status.ok() ? Json::object() : Json{{"error", status.message}};
}

waypost::Options options_of(const Json& command) {
  waypost::Options options{.project = command.value("project", ""),
                           .key = command.value("key", ""),
                           .online = optional_of<bool>(command, "online"),
                           .store = command.value("store", ""),
                           .workspace = command.value("workspace", ""),
                           .name = command.value("name", ""),
                           .tags = command.value("tags", std::vector<std::string>()),
                           .role = store::parse_role(command.value("role", "training")),
                           .remote = optional_of<bool>(command, "remote"),
                           .checkpoints_kept = command.value("keep", 2U)};
  if (!command.value("captures", false)) options.capture = waypost::Capture::nothing();
  options.capture.host.reset();
  if (command.contains("mode")) options.mode = store::parse_mode(command.value("mode", ""));
  return options;
}

Json log(Run& run, const Json& command) {
  std::vector<waypost::Metric> metrics;
  for (const Json& pair : command.at("metrics")) {
    metrics.emplace_back(pair.at(0).get_ref<const std::string&>(),
                         store::parse_number<double>(pair.at(1).get<std::string>()).value());
  }
  const std::string context = command.value("context", "");
  return reply_of(run.log(metrics, {.step = optional_of<std::int64_t>(command, "step"),
                                    .epoch = optional_of<double>(command, "epoch"),
                                    .context = context,
                                    .steps_restart = command.value("steps_restart", false)}));
}

/// Saves the file `state`, which holds the step unless other content is given, and the file
/// `copy` as `weights`.
void checkpoint(Run& run, std::int64_t step, const Json& command) {
  const auto save = [&](const store::Path& folder) {
    if (command.contains("copy"))
      std::filesystem::copy(command.value("copy", ""), folder / "weights");
    const std::string content = command.value("content", std::to_string(step));
    store::File::create(folder / "state").write_at(0, content);
  };
  run.checkpoint(step, save,
                 {.score = optional_of<double>(command, "score"),
                  .higher_is_better = optional_of<bool>(command, "higher_is_better"),
                  .shards = command.value("shards", 1)});
}

/// Logs `base + step` under `name`. `padding` more metrics with long names fill journals quickly.
/// The file `acks` gets the last step that was logged, flushed and checkpointed, in 8 bytes each.
Json log_steps(Run& run, const Json& command) {
  std::vector<std::string> names{command.value("name", "loss")};
  for (int index = 0; index < command.value("padding", 0); ++index) {
    names.push_back(store::concat("padding", index, std::string(1000, '.')));
  }
  std::vector<waypost::Metric> metrics;
  metrics.reserve(names.size());
  for (const std::string& name : names) metrics.emplace_back(name, 0);
  std::optional<store::File> acks;
  if (command.contains("acks")) acks = store::File::open_to_write(command.value("acks", ""));
  const std::int64_t never = std::numeric_limits<std::int64_t>::max();
  const std::int64_t flush_every = command.value("flush_every", never);
  const std::int64_t checkpoint_every = command.value("checkpoint_every", never);
  const std::int64_t last = command.at("last");
  const double base = command.value("base", 0.0);
  std::int64_t refused = 0;
  for (std::int64_t step = command.at("first"); step <= last; ++step) {
    const auto acknowledge = [&](std::uint64_t slot) {
      if (acks) acks->write_at(8 * slot, {reinterpret_cast<const char*>(&step), sizeof step});
    };
    metrics[0].value = base + static_cast<double>(step);
    refused += run.log(metrics, step).ok() ? 0 : 1;
    acknowledge(0);
    if (step % flush_every == 0 && run.flush().ok()) acknowledge(1);
    if (step % checkpoint_every == 0) {
      checkpoint(run, step, Json::object());
      acknowledge(2);
    }
  }
  return {{"refused", refused}};
}

/// Each thread logs the steps under a name of its own.
Json log_from_threads(Run& run, const Json& command) {
  std::vector<std::jthread> threads;
  for (int index = 0; index < command.at("count"); ++index) {
    Json own = command;
    own["name"] = store::concat("thread", index);
    threads.emplace_back([&run, own] { log_steps(run, own); });
  }
  return Json::object();
}

waypost::AssetOptions asset_options_of(const Json& command) {
  return {.name = command.value("name", ""),
          .step = optional_of<std::int64_t>(command, "step"),
          .epoch = optional_of<std::int64_t>(command, "epoch"),
          .context = command.value("context", ""),
          .type = command.value("type", ""),
          .model = command.value("model", ""),
          .metadata = waypost::Value::from_json(store::dump(command.value("metadata", Json()))),
          .overwrites = command.value("overwrites", false)};
}

/// Logs one of the things that are text.
Json describe(Run& run, const Json& command) {
  const std::string what = command.at("what");
  const std::string text = command.at("text");
  if (what == "stdout") return reply_of(run.log_output(text));
  if (what == "stderr") return reply_of(run.log_output(text, waypost::Stream::err));
  if (what == "html") return reply_of(run.log_html(text, command.value("replaces", false)));
  if (what == "graph") return reply_of(run.set_graph(text));
  if (what == "git")
    return reply_of(run.set_git({.commit = "abc", .branch = "main", .origin = text}));
  return reply_of(
      run.log_text_metric(what, text, {.step = optional_of<std::int64_t>(command, "step")}));
}

Json resume(Run& run, const Json& /*command*/) {
  const std::optional<waypost::Checkpoint> found = run.resume();
  if (!found) return {{"step", nullptr}};
  return {{"step", found->step},
          {"content", store::read_file(found->path / "state", 1U << 20U)},
          {"shards", found->shards.size()}};
}

class Driver {
 public:
  Json obey(const Json& command) {
    const std::string action = command.at("do");
    if (action == "start") {
      run_ = waypost::start(options_of(command));
      return {{"key", run_->key()}, {"rank", run_->rank()}, {"resumed", run_->is_resumed()}};
    }
    if (action == "read") return read(command);
    if (action == "fork") return fork_child(command);
    if (action == "exit") std::exit(command.at("status"));
    if (action == "system") {
      // NOLINTNEXTLINE(bugprone-command-processor): a test's own command line.
      return {{"status", std::system(command.value("line", "").c_str())}};
    }
    return obey_on_run(run_.value(), action, command);
  }

 private:
  static Json obey_on_run(Run& run, const std::string& action, const Json& command) {
    const std::map<std::string, Json (*)(Run&, const Json&)> actions{{"log", log},
                                                                     {"steps", log_steps},
                                                                     {"threads", log_from_threads},
                                                                     {"resume", resume},
                                                                     {"describe", describe}};
    if (actions.contains(action)) return actions.at(action)(run, command);
    const auto value = [&] { return waypost::Value::from_json(command.value("json", "")); };
    const std::string name = command.value("name", "");
    const std::string path = command.value("path", "");
    if (action == "params") return reply_of(run.log_params(value()));
    if (action == "other") return reply_of(run.log_other(name, value()));
    if (action == "config") return reply_of(run.log_config(path));
    if (action == "file")
      return reply_of(run.log_file(path, name, optional_of<std::int64_t>(command, "step")));
    if (action == "asset") return reply_of(run.log_asset(path, asset_options_of(command)));
    if (action == "link") return reply_of(run.log_remote_asset(path, asset_options_of(command)));
    if (action == "flush") return reply_of(run.flush());
    if (action == "end") {
      return reply_of(run.end(store::parse_state(command.value("state", "finished")),
                              command.value("reason", "")));
    }
    if (action == "checkpoint") {
      checkpoint(run, command.at("step"), command);
    } else if (action == "rewind") {
      run.rewind(command.at("step"));
    } else {
      throw std::logic_error("unknown action " + action);
    }
    return Json::object();
  }

  static Json read(const Json& command) {
    // A strict read has the defaults, and reports every error.
    const bool is_strict = command.value("strict", false);
    waypost::Reader reader =
        waypost::open(command.value("key", ""), command.value("store", ""),
                      is_strict ? waypost::Partial::refused : waypost::Partial::accepted);
    waypost::Curve curve;
    try {
      curve = reader.series(command.value("name", "loss"));
    } catch (const waypost::Error& error) {
      if (is_strict || error.kind() != waypost::ErrorKind::not_found) throw;
    }
    Json values = curve.values;
    if (is_strict) std::ranges::transform(curve.values, values.begin(), store::number_or_word);
    return {{"steps", curve.steps},
            {"values", values},
            {"state", store::name_of(reader.state())},
            {"problems", reader.problems()}};
  }

  /// The child obeys the commands `then`, and leaves through `_exit` unless one of them exits.
  Json fork_child(const Json& command) {
    const pid_t child = fork();
    if (child == 0) {
      for (const Json& next : command.at("then")) obey(next);
      _exit(0);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return {{"status", status}};
  }

  std::optional<Run> run_;
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): a test's mistake should crash the driver.
int main() {
  Driver driver;
  std::cout << "{}\n" << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    Json reply;
    try {
      reply = driver.obey(Json::parse(line));
    } catch (const waypost::Error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << store::dump(reply) << '\n' << std::flush;
  }
}
