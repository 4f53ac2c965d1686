// The options and help of the commands that move experiments in and out of a store: `upload`,
// `login`, `pull`, `bundle` and `import`. Their work is done in tools/cli/exchange/.

#include "tools/cli/args/command_line.hpp"

namespace waypost::cli {
namespace {

void add_upload(CommandLine& line) {
  auto& given = line.keep<UploadArguments>();

  CLI::App& command = line.add_command("upload", "Send Comet what it does not have yet",
                                       "waypost upload --store /scratch/runs --watch\n  waypost "
                                       "upload /media/stick/runs.bundle --receipt runs.receipt",
                                       [&] { return upload(line.store(), given); });
  command.add_option("keys", given.keys,
                     "Keys, names, bundles or Comet's archives; else all of the store");
  command
      .add_option("--checkpoints", given.checkpoints,
                  "Which go, once a run is over; else the best and the last")
      ->check(CLI::IsMember({"none", "last", "best", "all"}));
  command.add_flag("--send-secrets", given.sends_secrets, "Also send the files that hold a secret");
  CLI::Option* const watch =
      command.add_flag("--watch", given.watch,
                       "Follow running jobs, until Ctrl-C or the end of those that are named");
  CLI::Option* const verify =
      command
          .add_flag("--verify", given.verify,
                    "Compare Comet with each metric and file, and send what is missing")
          ->excludes(watch);
  CLI::Option* const receipt =
      command
          .add_option("--receipt", given.receipt,
                      "Write what Comet has acknowledged, for `waypost import`")
          ->type_name("FILE")
          ->excludes(watch);
  command.add_flag("--dry-run", given.dry_run, "List what would leave, and contact nobody")
      ->excludes(watch, verify, receipt);
  command.add_flag("--thin", given.thin,
                   "Send 15,000 points of a longer series, with its extremes");
  command.add_option(
      "--project", given.project,
      "Send only the experiments of this project or of none, to it; named ones move");
  command.add_option("--workspace", given.workspace, "Likewise");
  command.add_flag("--join", given.join,
                   "Go ahead whether or not Comet has the key, whatever the start mode or project");
  command.add_flag("--beside-run", given.beside_run)->group("");
  command.add_flag("--look-up", given.look_up)->group("");
}

void add_login_and_pull(CommandLine& line) {
  auto& text = line.keep<std::string>();

  line.add_command("login", "Check an API key with Comet, and save it in ~/.comet.config",
                   "waypost login\n  waypost login < key.txt\n  COMET_API_KEY=... waypost login",
                   login);
  CLI::App& command = line.add_command("pull", "Fetch an experiment and its checkpoint from Comet",
                                       "waypost pull $(waypost key my-run) --store /scratch/runs",
                                       [&] { return pull(line.store(), text); });
  command.add_option("key", text, "Its whole key, unless the store has it")->required();
}

void add_bundle(CommandLine& line) {
  auto& outgoing = line.keep<BundleArguments>();

  CLI::App& out = line.add_command("bundle", "Write experiments into one file, to carry them out",
                                   "waypost bundle --unsent -o /media/stick/runs.bundle",
                                   [&] { return bundle(line.store(), outgoing); });
  out.add_option("keys", outgoing.keys, keys_help);
  out.add_option("-o,--output", outgoing.output, "The bundle")->type_name("FILE");
  out.add_flag("--unsent", outgoing.unsent, "Leave out what Comet has acknowledged");
  out.add_option("--checkpoints", outgoing.checkpoints,
                 "Which go: all, or with --unsent the best and the last")
      ->check(CLI::IsMember({"none", "last", "best", "all"}));
  out.add_option_function<std::string>(
         "--split", [&](const std::string& size) { outgoing.split = size; },
         "Write parts of this size, such as 700M; else of FAT's 4 GiB")
      ->expected(0, 1)
      ->type_name("[SIZE]");
  out.add_flag("--anonymize", outgoing.anonymize,
               "Mask the names of hosts and users, and leave out binary files that hold one");
  out.add_flag("--send-secrets", outgoing.sends_secrets, "Also take the files that hold a secret");
  out.add_flag("--dry-run", outgoing.dry_run, "List all that it would hold, and write nothing");
}

void add_import(CommandLine& line) {
  auto& given = line.keep<ImportArguments>();
  CLI::App& command =
      line.add_command("import",
                       "Take in bundles, Comet's archives, receipts, TensorBoard's event files, "
                       "trainer_state.json, torchtune's logs, CSV or JSON Lines",
                       "waypost import runs.bundle .cometml-runs/*.zip\n  waypost import --project "
                       "old lightning_logs",
                       [&] { return import_files(line.store(), given); });
  command.add_option("files", given.files, "Files, or folders to search for them")->required();
  command.add_flag("--dry-run", given.dry_run, "Check and list them, and write nothing");
  command.add_option("--project", given.project,
                     "For the experiments that are made of other trackers' files");
  command.add_option("--name", given.name,
                     "Likewise; else each is called after its file or folder");
  add_repeatable(command, "--tag", given.tags, "Likewise; repeat it for more");
  command
      .add_option("--step-column", given.step_column,
                  "What a table calls its step, if that is unusual; or none")
      ->type_name("NAME");
  command
      .add_option("--decimal", given.decimal,
                  "A table's decimal mark, if its numbers leave a doubt")
      ->check(CLI::IsMember({"point", "comma"}));
  command.add_flag("--json", given.as_json, "Print an object for each experiment, a line each");
}

}  // namespace

void add_exchange_commands(CommandLine& line) {
  add_upload(line);
  add_login_and_pull(line);
  add_bundle(line);
  add_import(line);
}

}  // namespace waypost::cli
