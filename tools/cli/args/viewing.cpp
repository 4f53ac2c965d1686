// The options and help of the commands that only read a store: `ls`, `table`, `show`, `diff`,
// `logs`, `plot`, `sql`, `ui` and `export`. Their work is done in tools/cli/viewing/. The help
// texts list the columns of `ls` and the tables of `sql`, so a new column is also named here.

#include <cmath>

#include "tools/cli/args/command_line.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/query/ls_columns.hpp"

namespace waypost::cli {
namespace {

constexpr const char* hidden_points_help =
    "Also include the points that a later launch replaced or rewound.";

constexpr const char* group_by_help =
    "Put the experiments that agree in these parameters or columns into one group. `all-but-seed` "
    "stands for every parameter that differs, except the seed.";

void add_ls(CommandLine& line) {
  auto& given = line.keep<ListArguments>();
  CLI::App& command = line.add_command(
      "ls",
      "List the experiments, oldest first.\n\n"
      "Filters may be combined and repeated. Text in a filter may "
      "have the wildcards `*` and `?`.",
      "waypost ls --tag sweep --state finished --sort best:val/loss --limit 10 --columns +lr\n"
      "  waypost ls --state dead,failed,unknown --columns +job,host,step,error",
      [&] { return list(line.store(), given); });
  add_repeatable(command, "--where", "FILTER", given.where, where_help);
  command.add_flag("--archived", given.with_archived, "Also list those that are archived.");
  add_repeatable(command, "--state", "running|finished|failed|preempted|dead|unknown,...",
                 given.states, "Keep the experiments that are in any of these states.");
  add_repeatable(command, "--project", "NAME", given.projects,
                 "Keep those in any of the given projects.");
  add_repeatable(command, "--name", "NAME", given.names, "Keep those with any of the given names.");
  add_repeatable(command, "--tag", "TAG", given.tags,
                 "Keep those that have all of the given tags.");
  add_repeatable(command, "--param", "CONDITION", given.params,
                 "Keep those whose parameter meets a condition, such as `lr=0.001`, `'layers>=4'` "
                 "or `'optimizer!=adam*'`. A name alone keeps those that have it.");
  add_repeatable(command, "--metric", "CONDITION", given.metrics,
                 "Keep those whose metric meets a condition. `'loss<2'` tests the last value, and "
                 "`'min:loss<2'` the lowest.");
  command.add_flag("--unsent", given.only_unsent, "Keep those that have something left to upload.");
  add_text(command, "--sort", "COLUMN", given.sort,
           "Sort by a column, lowest first. `max:NAME` puts the highest first, and `best:NAME` the "
           "best.");
  command.add_flag("-r,--reverse", given.reverse, "Reverse the order.");
  add_integer(command, "-n,--limit", given.limit, "Print at most this many experiments.");
  std::string builtin_columns;
  for (const auto& name : query::builtin_column_names())
    builtin_columns += concat("`", name, "`, ");
  add_repeatable(
      command, "--columns", "[+]COLUMN,...", given.columns,
      "Choose the columns, or with `+` add to the usual ones. A column is " + builtin_columns +
          "or the name of a parameter or a metric. Write `param:`, `last:`, `min:`, "
          "`max:` or `best:` before a name to say which value you mean. "
          "`val/accuracy@best:val/loss` is one metric at the step where another was best.");
  command.add_flag("--csv", given.as_csv, "Print CSV, with whole keys and all digits.")
      ->excludes(command.add_flag("--json", given.as_json, "Print a JSON array of objects."));
}

void add_table(CommandLine& line) {
  auto& given = line.keep<TableArguments>();
  CLI::App& command = line.add_command(
      "table",
      "Give the mean, the deviation and the count of some columns for each group of "
      "experiments.\n\n"
      "The best group comes first, and one with a diverged experiment comes last.",
      "waypost table --where tag=sweep --group-by lr --columns best:val/loss --format latex",
      [&] { return table(line.store(), given); });
  add_text(command, "keys", "KEY", given.keys,
           "The experiments, by name, key or the start of a key. The default is all that are not "
           "archived.");
  line.add_filter(command, given.keys, false);
  add_repeatable(command, "--group-by", "NAME,...", given.group_by, group_by_help);
  add_repeatable(command, "--columns", "COLUMN,...", given.columns,
                 "The columns of `ls` to give figures of, such as `best:val/loss`, `duration` or "
                 "`val/accuracy@best:val/loss`.");
  add_text(
      command, "--sort", "COLUMN", given.sort,
      "Sort by one of the table's columns. The default is the first of `--columns` if its name "
      "says which way is better, and otherwise the groups' values.");
  command.add_option("--format", given.format, "The default is `text`, for a terminal.")
      ->check(CLI::IsMember({"text", "markdown", "latex", "csv", "json"}))
      ->excludes(command.add_flag("--json", given.as_json, "The same as `--format json`."));
}

void add_show_and_diff(CommandLine& line) {
  auto& key = line.keep<std::string>();
  auto& as_json = line.keep<bool>();
  CLI::App& one = line.add_command(
      "show", "Show an experiment's parameters, metrics, attempts, checkpoints and files.",
      "waypost show my-run", [&] { return show(line.store(), key, as_json); });
  add_text(one, "key", "KEY", key, key_help);
  line.add_filter(one, key);
  one.add_flag("--json", as_json, "Print one JSON object.");

  auto& given = line.keep<DiffArguments>();
  CLI::App& several =
      line.add_command("diff",
                       "Show what differs between experiments.\n\n"
                       "It compares parameters, environments, packages, files and last values. "
                       "Given one experiment, it compares that experiment's launches.",
                       "waypost diff baseline warmup\n  waypost diff baseline --attempts 1,3",
                       [&] { return diff(line.store(), given); });
  add_text(several, "keys", "KEY", given.keys,
           "The experiments, by name, key or the start of a key.");
  line.add_filter(several, given.keys, true);
  add_repeatable(several, "--attempts", "INT,...", given.attempts,
                 "Compare these attempts of one experiment, as `show` numbers them. The default is "
                 "the first attempt of each training launch.");
  several.add_flag("--json", given.as_json, "Print one JSON object.");
}

void add_logs(CommandLine& line) {
  auto& given = line.keep<LogsArguments>();
  CLI::App& command =
      line.add_command("logs", "Print an experiment's console output.",
                       "waypost logs my-run --follow", [&] { return logs(line.store(), given); });
  add_text(command, "key", "KEY", given.key, key_help);
  line.add_filter(command, given.key);
  command.add_flag("-f,--follow", given.follow,
                   "Keep printing new output until the experiment stops running.");
  add_integer(command, "-n,--tail", given.tail, "Start this many lines before the end.");
  add_integer(command, "--rank", given.rank, "Print only this rank's output.");
  add_integer(command, "--attempt", given.attempt, "Print only this attempt's output.");
  command.add_flag("--json", given.as_json, "Print a line of JSON for each piece of output.");
}

void add_limit(CLI::App& command, const std::string& name, std::optional<double>& value,
               const std::string& help) {
  const auto read = [&value, name](const std::string& text) {
    value = store::parse_number<double>(text);
    if (!value || !std::isfinite(*value))
      throw CLI::ValidationError(name + " takes a number, not " + store::in_quotes(text));
  };
  command.add_option_function<std::string>(name, read, help)->type_name("NUMBER");
}

void add_plot(CommandLine& line) {
  auto& given = line.keep<PlotArguments>();
  CLI::App& command = line.add_command(
      "plot",
      "Draw metrics in the terminal, or as a figure.\n\nEach metric gets a chart, with a line for "
      "each "
      "experiment or group.",
      "waypost plot baseline warmup -m train/loss -m 'val/*' --log --follow\n"
      "  waypost plot --tag sweep -m val/loss --group-by lr --x tokens -o figure.pdf",
      [&] { return plot(line.store(), given); });
  add_text(
      command, "keys", "KEY", given.words,
      "The experiments, by name, key or the start of a key. Names of metrics may follow them.");
  line.add_filter(command, given.words, true).has_other_words = true;
  add_repeatable(
      command, "-m,--metric", "METRIC", given.metrics,
      "Draw this metric. The name may have the wildcards `*` and `?`, and the option may be "
      "repeated. The default is the first few metrics, beginning with the losses.");
  CLI::Option* const grouped =
      add_repeatable(command, "--group-by", "NAME,...", given.group_by, group_by_help);
  command.add_option("--center", given.center, "A group's line. The default is `mean`.")
      ->check(CLI::IsMember({"mean", "median"}))
      ->needs(grouped);
  command
      .add_option(
          "--band", given.band,
          "A group's band: the standard deviation, which is the default, the standard error, "
          "or the range.")
      ->check(CLI::IsMember({"std", "sem", "range", "none"}))
      ->needs(grouped);
  CLI::Option* const axis =
      add_text(command, "--x", "AXIS", given.x,
               "Draw against `step`, `epoch`, a metric such as `tokens`, or `time`, which is the "
               "seconds that a run has run, without its waits in a queue.");
  add_limit(command, "--y-min", given.y_min, "The lowest value to show.");
  add_limit(command, "--y-max", given.y_max, "The highest value to show.");
  CLI::Option* const figure =
      add_text(command, "-o,--output", "FILE", given.output,
               "Write a figure as `.pdf`, `.svg` or `.png`. This needs Python with Matplotlib.");
  command
      .add_flag("-f,--follow", given.follow,
                "Redraw as new points arrive, until none of the experiments is running.")
      ->excludes(figure);
  command.add_flag("--log", given.is_logarithmic, "Use a logarithmic scale for the values.");
  CLI::Option* const each =
      command
          .add_flag("--per-rank", given.per_rank,
                    "Draw a line for each rank. The default is the lowest rank alone.")
          ->excludes(grouped)
          ->excludes(axis);
  add_integer(command, "--rank", given.rank, "Draw only this rank.")->excludes(each);
  CLI::Option* const timed =
      command
          .add_flag("--time", given.by_time, "Draw against the time since each experiment started.")
          ->excludes(grouped)
          ->excludes(axis);
  add_integer(command, "--from", given.from, "The first step, or position on `--x`, to draw.")
      ->excludes(timed);
  add_integer(command, "--to", given.to, "The last one to draw.")->excludes(timed);
  add_integer(command, "--width", given.width,
              "The width in columns. The default is the terminal's.");
  add_integer(command, "--height", given.height, "The height of each chart, in rows.");
  command
      .add_flag("--json", given.as_json,
                "Print the points as JSON instead, downsampled to 1,000 buckets or to `--width`.")
      ->excludes(figure);
}

void add_sql(CommandLine& line) {
  auto& given = line.keep<SqlArguments>();
  CLI::App& command = line.add_command(
      "sql",
      "Query the store with SQL.\n\n"
      "A metric's name includes its context, as in `'val/loss'`. A result that is computed from a "
      "NaN is NaN. These are the tables and their columns:\n\n"
      "  experiments  key name project workspace state error tags created last_seen acknowledged "
      "unsent_points\n"
      "  attempts     key attempt launch role rank state error host job started last_seen "
      "first_step last_step\n"
      "  params       key name value\n"
      "  metrics      key name context rank count last_step last min max\n"
      "  points       key name context step value time rank attempt epoch hidden",
      "waypost sql \"SELECT key, min(value) FROM points WHERE name = 'loss' GROUP BY key\"",
      [&] { return sql(line.store(), given); });
  add_text(command, "query", "QUERY", given.query,
           "One `SELECT` statement in SQLite's dialect. It cannot change the store.")
      ->required();
  command.add_flag("--all", given.all, hidden_points_help);
  command.add_flag("--csv", given.as_csv, "Print CSV.")
      ->excludes(command.add_flag("--json", given.as_json, "Print a JSON array of objects."));
}

void add_ui(CommandLine& line) {
  auto& given = line.keep<UiArguments>();
  CLI::App& command = line.add_command(
      "ui",
      "Serve charts and tables to a browser.\n\n"
      "The server listens only on 127.0.0.1. It prints its address, and the `ssh` command that "
      "reaches it from another machine.",
      "waypost ui --store /scratch/runs", [&] { return serve_ui(line.store(), given); });
  add_integer(command, "--port", given.port,
              "The port, or 0 for any. The default is the first free one from 7433.");
  command.add_flag(
      "--edit", given.edits,
      "Let the page rename, tag, annotate and archive experiments. Without this, it only reads.");
  command.add_flag("--json", given.as_json, "Print the address as a JSON object.");
}

void add_export(CommandLine& line) {
  auto& given = line.keep<ExportArguments>();
  CLI::App& command = line.add_command(
      "export",
      "Write an experiment's points, a logged file, an HTML report, or an archive for `comet "
      "upload`.",
      "waypost export my-run -o points.csv\n  waypost export baseline warmup -o report.html",
      [&] { return export_points(line.store(), given); });
  add_text(command, "key", "KEY", given.keys,
           concat(key_help, " JSON Lines, CSV and an HTML report take several."));
  line.add_filter(command, given.keys, true);
  command
      .add_option("--format", given.format,
                  "By default, the output file's extension decides: `.jsonl`, `.csv`, `.sqlite`, "
                  "`.html`, or `.zip` for `comet`. Without one, the format is `jsonl`.")
      ->check(CLI::IsMember({"jsonl", "csv", "sqlite", "comet", "html"}));
  add_text(command, "-o,--output", "FILE", given.output, "Write to this file instead of stdout.");
  CLI::Option* const file =
      add_text(command, "--file", "NAME", given.file,
               "Write the last logged file of this name instead of the points.");
  add_integer(command, "--step", given.step, "Write the file that was logged at this step.")
      ->needs(file);
  command.add_flag("--all", given.all, hidden_points_help);
  command.add_flag("--anonymize", given.anonymizes,
                   "In a report, mask the names of hosts and users, and leave out their folders.");
  command.add_flag("--send-secrets", given.sends_secrets,
                   "In a report or an archive, also include the files that hold a secret.");
}

}  // namespace

void add_viewing_commands(CommandLine& line) {
  add_ls(line);
  add_table(line);
  add_show_and_diff(line);
  add_logs(line);
  add_plot(line);
  add_sql(line);
  add_ui(line);
  add_export(line);
}

}  // namespace waypost::cli
