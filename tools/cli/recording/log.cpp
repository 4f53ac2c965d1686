// `waypost log`: records metrics, parameters and files from a shell, or JSON Lines from stdin. Each
// call is one attempt of the experiment, made through the public C++ API. Names and values follow
// the rules of an imported table, which log_line.hpp applies.
#include <algorithm>

#include <waypost/waypost.hpp>

#include "agent/start/wrapper_channel.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/settings.hpp"
#include "store/index/store.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/recording/log_line.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/standard_input.hpp"

namespace waypost::cli {
namespace {

namespace imports = store::imports;
using imports::ColumnRole;
using store::in_quotes;

/// Splits `name=value` at the offset `equals`. That is the first `=` for a parameter, whose value
/// may hold more of them, and the last for a metric, whose name may.
std::pair<std::string, std::string> split_assignment(const std::string& argument,
                                                     std::size_t equals) {
  if (equals == std::string::npos) throw UsageError(in_quotes(argument) + " is not name=value");
  try {
    store::check_name("name", argument.substr(0, equals));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  return {argument.substr(0, equals), argument.substr(equals + 1)};
}

/// Returns the step, epoch and context that the options give.
Position position_of(const LogArguments& arguments) {
  const auto step = store::parse_number<std::int64_t>(arguments.step.value_or(""));
  if (arguments.step && !step) {
    throw UsageError(
        concat("--step ", in_quotes(*arguments.step), " is not a whole number of 64 bits"));
  }
  return {.step = step, .epoch = arguments.epoch, .context = arguments.context};
}

/// Reads the arguments `name=value` as one row of a table, so `step=5` or `iter=5` gives the step.
/// Beside `--step`, a name such as `iter` is a metric. Throws `UsageError`.
LogLine line_of(const LogArguments& arguments) {
  std::vector<std::string> names;
  std::vector<imports::Entry> entries;
  for (const std::string& argument : arguments.values) {
    if (argument == "-") continue;
    names.push_back(split_assignment(argument, argument.rfind('=')).first);
    const std::string_view text =
        store::trim(std::string_view(argument).substr(names.back().size() + 1));
    entries.push_back({text, store::parse_number<double>(text)});
  }
  const imports::TableHints hints{.step_column = arguments.step ? "step" : ""};
  const imports::Columns columns(names, hints);
  for (std::size_t index = 0; index < names.size(); ++index) {
    const ColumnRole role = columns.role(index);
    const std::string argument = in_quotes(concat(names[index], "=", entries[index].text));
    if (role == ColumnRole::run)
      throw UsageError(argument + " names a run; choose that with --key");
    if (entries[index].text.empty() || (role == ColumnRole::metric && !entries[index].number))
      throw UsageError(argument + " is not a number like 0.5, 1e-3 or nan; use --param for text");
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
    throw UsageError(in_quotes(names.front()) +
                     " only says where metrics belong; add a metric, such as loss=0.5");
  if ((given.step && given.step != line.step) || (given.epoch && given.epoch != line.epoch) ||
      (!given.context.empty() && given.context != line.context))
    throw UsageError(
        "an option and a name=value give different steps, epochs or contexts; drop one");
  return line;
}

/// A parameter's value is JSON if it parses as JSON, and text otherwise.
Value::Map params_of(const LogArguments& arguments) {
  Value::Map params;
  for (const std::string& argument : arguments.params) {
    const auto [name, text] = split_assignment(argument, argument.find('='));
    try {
      params.emplace_back(name, Value::from_json(text));
    } catch (const Error&) {
      params.emplace_back(name, text);
    }
  }
  return params;
}

/// Resolves `--key`. The result is empty if a setting or `waypost run` supplies the key.
std::string key_of(const std::string& store_path, const std::string& reference) {
  const store::Settings settings;
  if (reference.empty() && settings.get("comet", "experiment_key").empty() &&
      store::get_env(agent::channel_variable).empty()) {
    throw UsageError("--key is required; `waypost key TEXT` makes one");
  }
  return reference.empty() ? "" : store::Store(store_path, settings).resolve_or_accept(reference);
}

/// Returns whether all of the line was logged.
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

/// Returns whether the file was logged. `type` is empty for a plain file.
bool log_typed_file(Run& run, const std::string& file, const std::string& type,
                    std::optional<std::int64_t> step) {
  if (type.empty()) return run.log_file(file, {}, step).ok();
  if (type != "html") return run.log_asset(file, {.step = step, .type = type}).ok();
  try {
    return run.log_html(store::read_text_file(file, store::masked_file_bytes_max)).ok();
  } catch (const Error& error) {
    print_error(error.what());
    return false;
  }
}

/// Logs each line of stdin as it arrives. A bad line is reported, and costs no other line. Returns
/// whether all lines were good.
bool log_stdin(Run& run, const LogLine& defaults) {
  constexpr std::size_t messages_max = 20;
  end_input_on_signal();
  store::TextReader reader("stdin", read_stdin);
  LineParser parser({},
                    {.step = defaults.step, .epoch = defaults.epoch, .context = defaults.context});
  std::size_t bad_lines = 0;
  while (const auto line = reader.next_unchecked_line(store::record_bytes_max)) {
    // A signal has cut this line short, which is no fault of its writer's.
    if (!line->has_end && was_input_interrupted()) break;
    for (auto piece = line; piece && piece->is_cut;)
      piece = reader.next_unchecked_line(store::mebibyte);
    bool is_whole = true;
    try {
      if (line->is_cut)
        throw Error(ErrorKind::invalid, "it is longer than the limit of 4 MiB; split it");
      if (!line->is_text) throw Error(ErrorKind::invalid, std::string(store::not_text_message));
      if (store::trim(line->text).empty()) continue;
      parser.add_json(line->text);
    } catch (const Error& error) {
      is_whole = false;
      if (bad_lines < messages_max) print_error(concat("line ", line->number, ": ", error.what()));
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
  if (!arguments.file_type.empty() && arguments.files.empty())
    throw UsageError("--type says what a file is; add --file FILE");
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
                      ? !store::get_env(agent::channel_variable).empty()
                      : store::Store(store_path, store::Settings()).has(options.key);

  Run run = start(options);
  bool is_complete = log_line(run, line);
  if (!params.empty()) is_complete &= run.log_params(Value::map(params)).ok();
  for (const std::string& file : arguments.files)
    is_complete &= log_typed_file(run, file, arguments.file_type, line.step);
  if (std::ranges::count(arguments.values, "-") > 0) is_complete &= log_stdin(run, line);
  const bool was_stopped = was_input_interrupted();
  is_complete &= run.end(was_stopped ? State::preempted : State::finished).ok();
  return is_complete && !was_stopped ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
