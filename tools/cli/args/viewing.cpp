// The options and help of the commands that only read a store: `ls`, `show`, `diff`, `logs`,
// `plot`, `sql`, `ui` and `export`. Their work is done in tools/cli/viewing/. The help texts list
// the columns of `ls` and the tables of `sql`, so a new column is also named here.

#include "tools/cli/args/command_line.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/query/ls_columns.hpp"

namespace waypost::cli {
namespace {

void add_ls(CommandLine& line) {
  auto& given = line.keep<ListArguments>();
  CLI::App& command = line.add_command(
      "ls", "List the experiments, oldest first",
      "waypost ls --tag sweep --state finished --sort best:val/loss --limit 10 --columns +lr\n"
      "  waypost ls --state dead,failed --columns +job,host,step,error",
      [&] { return list(line.store(), given); });
  add_repeatable(command, "--state", given.states, "Any of these")
      ->type_name("running|finished|failed|preempted|dead,...");
  add_repeatable(command, "--project", given.projects, "Any of those given; * and ? are wildcards");
  add_repeatable(command, "--name", given.names, "Likewise");
  add_repeatable(command, "--tag", given.tags, "All of those given");
  add_repeatable(command, "--param", given.params,
                 "A condition, as in lr=0.001, 'layers>=4' or 'optimizer!=adam*'");
  add_repeatable(command, "--metric", given.metrics,
                 "The same for a last value, as in 'loss<2'; or 'min:loss<2'");
  command.add_flag("--unsent", given.only_unsent, "Those of which Comet lacks something");
  command
      .add_option("--sort", given.sort,
                  "A column, from the least; max: and best: put the best first")
      ->type_name("COLUMN");
  command.add_flag("-r,--reverse", given.reverse, "In the other order");
  add_integer(command, "-n,--limit", given.limit, "Only the first so many");
  std::string builtin_columns;
  for (const auto& name : query::builtin_column_names()) builtin_columns.append(name).append(", ");
  add_repeatable(command, "--columns", given.columns,
                 "Of " + builtin_columns +
                     "a parameter, a metric, or one after param:, last:, min:, max: or "
                     "best:. A + adds them to the usual ones")
      ->type_name("[+]COLUMN,...");
  command.add_flag("--json", given.as_json, "Print an array of objects");
}

void add_show_and_diff(CommandLine& line) {
  auto& key = line.keep<std::string>();
  auto& as_json = line.keep<bool>();
  CLI::App& one =
      line.add_command("show", "Show an experiment's parameters, metrics, attempts and files",
                       "waypost show 9f2c", [&] { return show(line.store(), key, as_json); });
  one.add_option("key", key, key_help)->required();
  one.add_flag("--json", as_json, "Print one object");

  auto& given = line.keep<DiffArguments>();
  CLI::App& several =
      line.add_command("diff", "Show what differs between experiments, or between one's attempts",
                       "waypost diff baseline warmup\n  waypost diff baseline --attempts 1,3",
                       [&] { return diff(line.store(), given); });
  several.add_option("keys", given.keys, "Keys, starts of keys, or names")->required();
  add_repeatable(
      several, "--attempts", given.attempts,
      "Of one experiment, as `show` numbers them; else the first of each training launch")
      ->type_name("INT,...");
  several.add_flag("--json", given.as_json, "Print one object");
}

void add_logs(CommandLine& line) {
  auto& given = line.keep<LogsArguments>();
  CLI::App& command =
      line.add_command("logs", "Print an experiment's console output",
                       "waypost logs my-run --follow", [&] { return logs(line.store(), given); });
  command.add_option("key", given.key, key_help)->required();
  command.add_flag("-f,--follow", given.follow, "Go on until the experiment stops running");
  add_integer(command, "-n,--tail", given.tail, "Begin with the last so many lines");
  add_integer(command, "--rank", given.rank, "Of this rank only");
  add_integer(command, "--attempt", given.attempt, "Of this attempt only");
  command.add_flag("--json", given.as_json, "Print an object for each piece, a line each");
}

void add_plot(CommandLine& line) {
  auto& given = line.keep<PlotArguments>();
  CLI::App& command =
      line.add_command("plot", "Draw metrics in the terminal",
                       "waypost plot baseline warmup -m train/loss -m 'val/*' --log --follow",
                       [&] { return plot(line.store(), given); });
  command.add_option("keys", given.words, "Keys, starts of keys, or names; and after them metrics")
      ->required();
  add_repeatable(command, "-m,--metric", given.metrics, "A chart for each; * and ? are wildcards")
      ->type_name("METRIC");
  command.add_flag("-f,--follow", given.follow,
                   "Draw again as points come, until none of them is running");
  command.add_flag("--log", given.is_logarithmic, "A logarithmic scale");
  CLI::Option* const each =
      command.add_flag("--per-rank", given.per_rank, "A line for each rank, not only the lowest");
  add_integer(command, "--rank", given.rank, "This rank's")->excludes(each);
  CLI::Option* const timed =
      command.add_flag("--time", given.by_time, "Against the time since each one's start");
  add_integer(command, "--from", given.from, "The first step")->excludes(timed);
  add_integer(command, "--to", given.to, "The last step")->excludes(timed);
  add_integer(command, "--width", given.width, "In columns; else the terminal's");
  add_integer(command, "--height", given.height, "Of a chart, in rows");
  command.add_flag("--json", given.as_json,
                   "Print the points instead, cut down to 1,000 buckets or --width");
}

void add_sql(CommandLine& line) {
  auto& given = line.keep<SqlArguments>();
  CLI::App& command = line.add_command(
      "sql", "Query the store with SQLite, read-only",
      "waypost sql \"SELECT key, min(value) FROM points WHERE name = 'loss' GROUP BY key\"\n\n"
      "Tables:\n"
      "  experiments  key name project workspace state error tags created last_seen acknowledged "
      "unsent_points\n"
      "  attempts     key attempt launch role rank state error host job started last_seen "
      "first_step last_step\n"
      "  params       key name value\n"
      "  metrics      key name context rank count last_step last min max\n"
      "  points       key name context step value time rank attempt epoch hidden\n\n"
      "A metric's name includes its context, as in 'val/loss'. A result that is computed from a "
      "NaN is NaN.",
      [&] { return sql(line.store(), given); });
  command.add_option("query", given.query, "One SELECT")->required();
  command.add_flag("--all", given.all, "Include points that were replaced or rewound");
  command.add_flag("--csv", given.as_csv, "Print CSV")
      ->excludes(command.add_flag("--json", given.as_json, "Print an array of objects"));
}

void add_ui(CommandLine& line) {
  auto& given = line.keep<UiArguments>();
  CLI::App& command = line.add_command("ui", "Serve charts and tables to a browser, on loopback",
                                       "waypost ui --store /scratch/runs",
                                       [&] { return serve_ui(line.store(), given); });
  add_integer(command, "--port", given.port, "Else the first free one from 7433; 0 for any");
  command.add_flag("--json", given.as_json, "Print the address as an object");
}

void add_export(CommandLine& line) {
  auto& given = line.keep<ExportArguments>();
  CLI::App& command = line.add_command(
      "export", "Write an experiment's points, a page of charts, or an archive for Comet",
      "waypost export 9f2c --format csv -o points.csv\n  waypost export baseline warmup -o "
      "report.html",
      [&] { return export_points(line.store(), given); });
  command.add_option("key", given.keys, std::string(key_help) + "; several for html")->required();
  command.add_option("--format", given.format, "Else as FILE ends, or jsonl if it has no ending")
      ->check(CLI::IsMember({"jsonl", "csv", "sqlite", "comet", "html"}));
  command.add_option("-o,--output", given.output, "Instead of stdout")->type_name("FILE");
  command.add_option("--file", given.file, "Instead of points, the logged file of this name")
      ->type_name("NAME");
  command.add_flag("--all", given.all, "Include points that were replaced or rewound");
  command.add_flag("--send-secrets", given.sends_secrets,
                   "In a page or an archive, also include the files that hold a secret");
}

}  // namespace

void add_viewing_commands(CommandLine& line) {
  add_ls(line);
  add_show_and_diff(line);
  add_logs(line);
  add_plot(line);
  add_sql(line);
  add_ui(line);
  add_export(line);
}

}  // namespace waypost::cli
