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

  CLI::App& clean = line.add_command("gc", "Seal, merge and clear up after attempts that are over",
                                     "waypost gc --dry-run\n  waypost gc --delete my-run",
                                     [&] { return gc(line.store(), cleaning); });
  CLI::Option* const keys = clean.add_option("keys", cleaning.keys, keys_help);
  clean.add_flag("--dry-run", cleaning.dry_run, "Say what would be done, and do nothing");
  CLI::Option* const deletes =
      clean
          .add_flag("--delete", cleaning.deletes,
                    "Delete the experiments that a whole key or a name names, if a server has them")
          ->needs(keys);
  clean
      .add_flag("--force", cleaning.force,
                "Also the only copy, and one that has merely gone silent on another host")
      ->needs(deletes);

  CLI::App& check =
      line.add_command("doctor", "Check the filesystem, the free space and every checksum",
                       "waypost doctor --store /scratch/runs",
                       [&] { return probes_comet ? probe_comet() : doctor(line.store(), named); });
  CLI::Option* const checked = check.add_option("keys", named, keys_help);
  check
      .add_flag("--comet", probes_comet,
                "Instead, find out how your Comet treats repeats, bursts and reads")
      ->excludes(checked);
}

void add_completion(CommandLine& line) {
  auto& shell = line.keep<std::string>();
  line.add_command("completion",
                   "Print the script that lets a shell complete commands, options and experiments",
                   "source <(waypost completion bash)",
                   [&] { return print_completion_script(shell); })
      .add_option("shell", shell, "The shell")
      ->check(CLI::IsMember({"bash", "zsh"}))
      ->required();
}

}  // namespace

void add_maintenance_commands(CommandLine& line) {
  add_gc_and_doctor(line);
  add_completion(line);
}

}  // namespace waypost::cli
