// The options and help of `gc`, `doctor` and `completion`. The work of the first two is done in
// tools/cli/maintenance/.

#include "tools/cli/args/command_line.hpp"
#include "tools/cli/args/completion.hpp"

namespace waypost::cli {
namespace {

void add_gc_and_doctor(CommandLine& line) {
  auto& cleaning = line.keep<GcArguments>();
  auto& named = line.keep<std::vector<std::string>>();
  auto& probes_comet = line.keep<bool>();
  auto& only_trainer = line.keep<bool>();
  auto& as_json = line.keep<bool>();

  CLI::App& clean = line.add_command(
      "gc",
      "Clean up after runs that have ended, or delete experiments or checkpoints.\n\n"
      "Cleaning up compresses the journals of killed runs, merges small databases, and removes "
      "half-written files. It keeps all that was logged, and is safe while jobs run.",
      "waypost gc --dry-run\n  waypost gc --delete my-run",
      [&] { return gc(line.store(), cleaning); });
  CLI::Option* const keys = add_text(clean, "keys", "KEY", cleaning.keys, keys_help);
  clean.add_flag("--dry-run", cleaning.dry_run, "Say what would be done, and change nothing.");
  CLI::Option* const deletes =
      clean
          .add_flag("--delete", cleaning.deletes,
                    "Delete the experiments that you give by name or by whole key. One that holds "
                    "anything which is not uploaded is refused.")
          ->needs(keys);
  clean
      .add_flag("--prune", cleaning.prunes,
                "Delete all of those experiments' checkpoints but the best and the last. One that "
                "is not uploaded is refused, unless an uploaded one continued from it.")
      ->needs(keys)
      ->excludes(deletes);
  clean.add_flag("--force", cleaning.force,
                 "With `--delete` or `--prune`, also delete what is not uploaded, and what belongs "
                 "to a job that has been silent for ten minutes on another host.");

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
  add_gc_and_doctor(line);
  add_completion(line);
}

}  // namespace waypost::cli
