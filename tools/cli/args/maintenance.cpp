// The options and help of `alerts`, `edit`, `du`, `gc`, `doctor` and `completion`. The work of all
// but the last is done in tools/cli/maintenance/.

#include "tools/cli/args/command_line.hpp"
#include "tools/cli/args/completion.hpp"
#include "tools/cli/selection.hpp"

namespace waypost::cli {
namespace {

void add_alerts(CommandLine& line) {
  auto& given = line.keep<AlertsArguments>();
  CLI::App& command = line.add_command(
      "alerts",
      "Report failures, deaths, stalls, divergence, full disks and the runs' own alerts.\n\n"
      "Each is reported once for each user and each command of `--exec`.",
      "waypost alerts\n  waypost alerts --follow --exec 'mail -s waypost $USER'",
      [&] { return alerts(line.store(), given); });
  add_text(command, "keys", "KEY", given.keys, keys_help);
  add_repeatable(command, "--where", "FILTER", given.where, where_help);
  CLI::Option* const follow =
      command.add_flag("-f,--follow", given.follow, "Keep reporting new alerts until Ctrl-C.");
  add_text(command, "--exec", "COMMAND", given.command,
           "Run this shell command for each alert, with the alert as JSON on its stdin. If it "
           "fails, the alert stays due.");
  CLI::Option* const all =
      command.add_flag("--all", given.all, "Also report those that were reported before.")
          ->excludes(follow);
  command.add_flag("--skip", given.skips, "Count the alerts so far as reported, and report none.")
      ->excludes(follow, all);
  command.add_flag("--json", given.as_json, "Print a line of JSON for each alert.");
}

void add_edit(CommandLine& line) {
  auto& given = line.keep<EditArguments>();
  CLI::App& command = line.add_command(
      "edit",
      "Rename, tag, annotate, move or archive experiments.\n\n"
      "An edit is a record, so it travels in bundles and reaches the server with the next upload. "
      "It is safe while a job runs.",
      "waypost edit my-run --name baseline --tag paper --untag papre\n"
      "  waypost edit --where 'state=failed tag=sweep' --archive",
      [&] { return edit(line.store(), given); });
  add_text(command, "keys", "KEY", given.keys,
           "The experiments, by name, key or the start of a key.");
  const auto add_new_text = [&](const char* name, const char* type,
                                std::optional<std::string>& value, const char* help) {
    command
        .add_option_function<std::string>(
            name, [&value](const std::string& text) { value = text; }, help)
        ->type_name(type);
  };
  add_new_text("--name", "NAME", given.name, "Rename the experiment.");
  add_repeatable(command, "--tag", "TAG", given.tags, "Add a tag. Repeat the option for more.");
  add_repeatable(command, "--untag", "TAG", given.removed_tags, "Remove a tag.");
  add_new_text("--note", "TEXT", given.note, "Set the note. An empty one removes it.");
  add_new_text("--project", "NAME", given.project, "Move the experiments to this project.");
  command.add_flag("--archive", given.archives, "Hide them from lists and filters.")
      ->excludes(command.add_flag("--unarchive", given.unarchives, "Show them again."));
  command.add_flag("--dry-run", given.dry_run, "Say what would change, and change nothing.");
  line.add_filter(command, given.keys, true);
}

void add_du(CommandLine& line) {
  auto& keys = line.keep<std::vector<std::string>>();
  auto& as_json = line.keep<bool>();
  CLI::App& command = line.add_command(
      "du",
      "Show the bytes and files that each experiment takes, by kind.\n\n"
      "Folders count as files, as they do in a quota. A file with several hard links counts once.",
      "waypost du --where tag=sweep", [&] { return du(line.store(), keys, as_json); });
  add_text(command, "keys", "KEY", keys, keys_help);
  line.add_filter(command, keys, false);
  command.add_flag("--json", as_json, "Print one JSON object.");
}

void add_gc(CommandLine& line) {
  auto& given = line.keep<GcArguments>();
  CLI::App& command = line.add_command(
      "gc",
      "Clean up after runs that have ended, or free checkpoints, files or whole experiments.\n\n"
      "Cleaning up compresses the journals of killed runs, merges small databases, removes "
      "half-written files, and links identical files of checkpoints. It keeps all that was logged, "
      "and is safe while jobs run.",
      "waypost gc --dry-run\n  waypost gc --verified\n  waypost gc --where tag=sweep --checkpoints "
      "best\n  waypost gc --delete my-run",
      [&] { return gc(line.store(), given); });
  add_text(command, "keys", "KEY", given.keys, keys_help);
  line.add_filter(command, given.keys, false).expands_patterns = false;
  command.add_flag("--dry-run", given.dry_run, "Say what would be done, and change nothing.");
  CLI::Option* const deletes = command.add_flag(
      "--delete", given.deletes,
      "Delete the experiments that you give by name, by whole key or by a filter. One "
      "that holds anything which is not uploaded is refused.");
  CLI::Option* const prunes =
      command
          .add_flag(
              "--prune", given.prunes,
              "Delete all of those experiments' checkpoints but the best and the last. One that "
              "is not uploaded is refused, unless an uploaded one continued from it.")
          ->excludes(deletes);
  CLI::Option* const keeps =
      command
          .add_option("--checkpoints", given.checkpoints,
                      "Do as `--prune` does, but keep only these checkpoints.")
          ->check(CLI::IsMember({"none", "last", "best"}))
          ->excludes(deletes, prunes);
  command
      .add_flag("--verified", given.frees_verified,
                "Delete the checkpoints and the large logged files that `upload --verify` has "
                "found on a server, and the checkpoints that those continued from.")
      ->excludes(deletes, prunes, keeps);
  command.add_flag(
      "--force", given.force,
      "With `--delete`, `--prune` or `--checkpoints`, also delete what is not uploaded, "
      "and what belongs to a job that has been silent for ten minutes on another host.");
}

void add_doctor(CommandLine& line) {
  auto& named = line.keep<std::vector<std::string>>();
  auto& probes_comet = line.keep<bool>();
  auto& only_trainer = line.keep<bool>();
  auto& as_json = line.keep<bool>();
  CLI::App& check = line.add_command(
      "doctor",
      "Check the filesystem, the free space and every checksum.\n\nIt reports problems, and "
      "repairs nothing. Without a KEY, it first says which LibTorch, CUDA, NCCL and devices the "
      "trainer would use.",
      "waypost doctor --store /scratch/runs\n  waypost doctor --trainer", [&] {
        if (only_trainer) return report_trainer(as_json);
        return probes_comet ? probe_comet() : doctor(line.store(), named);
      });
  CLI::Option* const checked = add_text(check, "keys", "KEY", named, keys_help);
  line.add_filter(check, named, false);
  CLI::Option* const trainer = check
                                   .add_flag("--trainer", only_trainer,
                                             "Check only the trainer, and fail if it cannot start.")
                                   ->excludes(checked);
  check.add_flag("--json", as_json, "With `--trainer`, print one JSON object.")->needs(trainer);
  check
      .add_flag("--comet", probes_comet,
                "Instead, test how your Comet server treats repeats, bursts and reads. This "
                "creates two experiments there, in the project `waypost-probe`.")
      ->excludes(checked, trainer);
}

void add_completion(CommandLine& line) {
  auto& shell = line.keep<std::string>();
  line.add_command("completion",
                   "Print the Tab completion script for a shell.\n\n"
                   "It completes commands, options and experiments. To keep it, put the example's "
                   "line in `~/.bashrc`, or the same with `zsh` in `~/.zshrc`.",
                   "source <(waypost completion bash)",
                   [&] { return print_completion_script(shell); })
      .add_option("shell", shell, "The shell that will read the script.")
      ->check(CLI::IsMember({"bash", "zsh"}))
      ->required();
}

}  // namespace

void add_maintenance_commands(CommandLine& line) {
  add_alerts(line);
  add_edit(line);
  add_du(line);
  add_gc(line);
  add_doctor(line);
  add_completion(line);
}

}  // namespace waypost::cli
