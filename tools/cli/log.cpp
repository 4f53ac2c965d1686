#include <algorithm>
#include <cmath>

#include <waypost/waypost.hpp>

#include "agent/invitation.hpp"
#include "store/settings.hpp"
#include "store/store.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/line_reader.hpp"
#include "tools/cli/log_line.hpp"
#include "tools/cli/output.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::in_quotes;

/// At the first `=` for a parameter, whose value may hold more, and at the last for a metric.
std::pair<std::string, std::string> split_assignment(const std::string& word, std::size_t equals) {
  if (equals == std::string::npos) throw UsageError(in_quotes(word) + " is not name=value");
  try {
    store::check_name("name", word.substr(0, equals));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return {word.substr(0, equals), word.substr(equals + 1)};
}

LogLine line_of(const LogArguments& arguments) {
  LogLine line{store::parse_number<std::int64_t>(arguments.step.value_or("")), arguments.epoch,
               arguments.context};
  if (arguments.step && !line.step) {
    throw UsageError(
        concat("--step ", in_quotes(*arguments.step), " is not a whole number of 64 bits"));
  }
  for (const std::string& word : arguments.values) {
    if (word == "-") continue;
    const auto [name, text] = split_assignment(word, word.rfind('='));
    const auto value = store::parse_number<double>(store::trim(text));
    if (!value) {
      throw UsageError(
          concat(in_quotes(word), " is not a number like 0.5, 1e-3 or nan; use --param for text"));
    }
    line.metrics.emplace_back(name, *value);
  }
  return line;
}

Value::Map params_of(const LogArguments& arguments) {
  Value::Map params;
  for (const std::string& word : arguments.params) {
    const auto [name, text] = split_assignment(word, word.find('='));
    try {
      params.emplace_back(name, Value::from_json(text));
    } catch (const Error&) {
      params.emplace_back(name, text);
    }
  }
  return params;
}

std::string key_of(const std::string& store_path, const std::string& reference) {
  const store::Settings settings;
  if (reference.empty() && settings.get("comet", "experiment_key").empty() &&
      store::variable(agent::invitation_variable).empty()) {
    throw UsageError("--key is required; `waypost key TEXT` makes one");
  }
  return reference.empty() ? "" : store::Store(store_path, settings).resolve_or_accept(reference);
}

bool log_line(Run& run, const LogLine& line) {
  std::vector<Metric> metrics;
  metrics.reserve(line.metrics.size());
  for (const auto& [name, value] : line.metrics) metrics.emplace_back(name, value);
  return run.log(metrics, {.step = line.step, .epoch = line.epoch, .context = line.context}).ok();
}

/// A bad line is named, and costs no other line. Returns whether there was none.
bool log_stdin(Run& run, const LogLine& defaults) {
  constexpr std::size_t complaints_max = 20;
  LineReader reader;
  std::size_t bad_lines = 0;
  for (;;) {
    try {
      const std::optional<std::string> text = reader.next();
      if (!text) break;
      if (store::trim(*text).empty()) continue;
      LogLine line{defaults.step, defaults.epoch, defaults.context};
      line.read_json(*text);
      const bool is_logged = log_line(run, line);
      if (!line.refused.empty()) {
        throw Error(ErrorKind::invalid,
                    in_quotes(line.refused.front()) + " is left out: it is not a number");
      }
      bad_lines += is_logged ? 0 : 1;
    } catch (const Error& error) {
      if (++bad_lines <= complaints_max)
        complain(concat("line ", reader.number(), ": ", error.what()));
    }
  }
  if (bad_lines > 0) {
    complain(store::count_of(bad_lines, "line") +
             " could not be logged in full; each must be a JSON object, and a table goes to "
             "`waypost import`");
  }
  return bad_lines == 0;
}

}  // namespace

int log(const std::string& store_path, const LogArguments& arguments) {
  const LogLine line = line_of(arguments);
  const Value::Map params = params_of(arguments);
  if (arguments.values.empty() && params.empty() && arguments.files.empty() &&
      arguments.tags.empty() && arguments.name.empty()) {
    throw UsageError("there is nothing to log; give name=value, or - to read stdin");
  }
  Options options{.project = arguments.project,
                  .key = key_of(store_path, arguments.key),
                  .store = store_path,
                  .name = arguments.name,
                  .tags = arguments.tags,
                  .role = store::parse_role(arguments.role),
                  .capture = Capture::nothing()};
  options.capture.host.reset();
  if (!arguments.mode.empty()) options.mode = store::parse_mode(arguments.mode);
  if (arguments.offline) options.online = false;
  // A loop in a script calls this thousands of times, so only the first says where the run is.
  options.quiet = options.key.empty()
                      ? !store::variable(agent::invitation_variable).empty()
                      : store::Store(store_path, store::Settings()).has(options.key);

  Run run = start(options);
  bool is_complete = log_line(run, line);
  if (!params.empty()) is_complete &= run.log_params(Value::map(params)).ok();
  for (const std::string& file : arguments.files)
    is_complete &= run.log_file(file, {}, line.step).ok();
  if (std::ranges::count(arguments.values, "-") > 0) is_complete &= log_stdin(run, line);
  const bool was_stopped = LineReader::was_signalled();
  is_complete &= run.end(was_stopped ? State::preempted : State::finished).ok();
  return is_complete && !was_stopped ? all_done : not_done;
}

}  // namespace waypost::cli
