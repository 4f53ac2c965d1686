#include <algorithm>

#include <waypost/waypost.hpp>

#include "agent/start/wrapper_channel.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/read/store.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/recording/log_line.hpp"
#include "tools/cli/terminal/line_reader.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

namespace imports = store::imports;
using imports::Meaning;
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

/// What the options say.
Position position_of(const LogArguments& arguments) {
  const auto step = store::parse_number<std::int64_t>(arguments.step.value_or(""));
  if (arguments.step && !step) {
    throw UsageError(
        concat("--step ", in_quotes(*arguments.step), " is not a whole number of 64 bits"));
  }
  return {.step = step, .epoch = arguments.epoch, .context = arguments.context};
}

/// The words `name=value` are one row of a table. Beside `--step`, a name such as `iter` is a
/// metric.
LogLine line_of(const LogArguments& arguments) {
  std::vector<std::string> names;
  std::vector<imports::Entry> entries;
  for (const std::string& word : arguments.values) {
    if (word == "-") continue;
    names.push_back(split_assignment(word, word.rfind('=')).first);
    const std::string_view text =
        store::trim(std::string_view(word).substr(names.back().size() + 1));
    entries.push_back({text, store::parse_number<double>(text)});
  }
  const imports::TableHints hints{.step_column = arguments.step ? "step" : ""};
  const imports::Columns columns(names, hints);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const Meaning meaning = columns.meaning(index);
    const std::string word = in_quotes(concat(names[index], "=", entries[index].text));
    if (meaning == Meaning::run) throw UsageError(word + " names a run; choose that with --key");
    if (entries[index].text.empty() || (meaning == Meaning::metric && !entries[index].number))
      throw UsageError(word + " is not a number like 0.5, 1e-3 or nan; use --param for text");
  }
  const Position given = position_of(arguments);
  LineParser parser(hints, given);
  try {
    parser.add(names, entries);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  LogLine line = parser.take();
  if (!names.empty() && line.metrics.empty())
    throw UsageError(in_quotes(names.front()) + " only says where metrics belong; add name=value");
  if ((given.step && given.step != line.step) || (given.epoch && given.epoch != line.epoch) ||
      (!given.context.empty() && given.context != line.context))
    throw UsageError(
        "an option and a name=value give different steps, epochs or contexts; drop one");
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
      store::get_env(agent::invitation_variable).empty()) {
    throw UsageError("--key is required; `waypost key TEXT` makes one");
  }
  return reference.empty() ? "" : store::Store(store_path, settings).resolve_or_accept(reference);
}

bool log_line(Run& run, const LogLine& line) {
  if (line.has_first_time)
    print_error(
        "the points get the time at which they arrive; `waypost import` keeps a file's times");
  const bool are_params_logged =
      line.params.empty() || run.log_params(Value::from_json(store::dump(line.params))).ok();
  std::vector<Metric> metrics;
  metrics.reserve(line.metrics.size());
  for (const auto& [name, value] : line.metrics) metrics.emplace_back(name, value);
  return run.log(metrics, {.step = line.step, .epoch = line.epoch, .context = line.context}).ok() &&
         are_params_logged;
}

/// A bad line is named, and costs no other line. Returns whether there was none.
bool log_stdin(Run& run, const LogLine& defaults) {
  constexpr std::size_t complaints_max = 20;
  LineReader reader;
  LineParser parser({},
                    {.step = defaults.step, .epoch = defaults.epoch, .context = defaults.context});
  std::size_t bad_lines = 0;
  for (;;) {
    bool is_whole = true;
    try {
      const std::optional<std::string> text = reader.next();
      if (!text) break;
      if (store::trim(*text).empty()) continue;
      parser.add_json(*text);
    } catch (const Error& error) {
      is_whole = false;
      if (bad_lines < complaints_max)
        print_error(concat("line ", reader.number(), ": ", error.what()));
    }
    is_whole &= log_line(run, parser.take());
    bad_lines += is_whole ? 0 : 1;
  }
  if (bad_lines > 0)
    print_error(store::pluralize(bad_lines, "line") + " could not be logged in full");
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
                      ? !store::get_env(agent::invitation_variable).empty()
                      : store::Store(store_path, store::Settings()).has(options.key);

  Run run = start(options);
  bool is_complete = log_line(run, line);
  if (!params.empty()) is_complete &= run.log_params(Value::map(params)).ok();
  for (const std::string& file : arguments.files)
    is_complete &= run.log_file(file, {}, line.step).ok();
  if (std::ranges::count(arguments.values, "-") > 0) is_complete &= log_stdin(run, line);
  const bool was_stopped = LineReader::was_signalled();
  is_complete &= run.end(was_stopped ? State::preempted : State::finished).ok();
  return is_complete && !was_stopped ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
