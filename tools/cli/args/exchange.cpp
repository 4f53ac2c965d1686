// The options and help of the commands that move experiments in and out of a store: `upload`,
// `login`, `pull`, `bundle` and `import`. Their work is done in tools/cli/exchange/.

#include "tools/cli/args/command_line.hpp"

namespace waypost::cli {
namespace {

void add_upload(CommandLine& line) {
  auto& given = line.keep<UploadArguments>();

  CLI::App& command = line.add_command(
      "upload",
      "Send Comet or MLflow what it does not have yet.\n\n"
      "The exit status is 0 once the server has acknowledged everything. If an upload "
      "is interrupted, the same command continues it.",
      "waypost upload --store /scratch/runs --watch\n  waypost upload --to mlflow\n  waypost "
      "upload "
      "/media/stick/runs.bundle --receipt runs.receipt",
      [&] { return upload(line.store(), given); });
  add_text(command, "keys", "KEY", given.keys,
           concat(keys_help,
                  " Each may also be the path of a bundle or of one of Comet's offline archives."));
  line.add_filter(command, given.keys, false);
  command
      .add_option("--to", given.to,
                  "The kind of server. The default is WAYPOST_DESTINATION, or else Comet. MLflow's "
                  "address is in MLFLOW_TRACKING_URI.")
      ->check(CLI::IsMember({"comet", "mlflow"}));
  command
      .add_option(
          "--checkpoints", given.checkpoints,
          "Which checkpoints to send once a run is over. The default is the best and the last.")
      ->check(CLI::IsMember({"none", "last", "best", "all"}));
  command.add_flag("--send-secrets", given.sends_secrets,
                   "Also send the files that hold a secret.");
  CLI::Option* const watch = command.add_flag(
      "--watch", given.watch,
      "Keep uploading while jobs run, until Ctrl-C or until the named experiments have ended.");
  CLI::Option* const verify =
      command
          .add_flag("--verify", given.verify,
                    "Read each metric and file back from the server, and send what is missing.")
          ->excludes(watch);
  CLI::Option* const receipt =
      add_text(
          command, "--receipt", "FILE", given.receipt,
          "Write down what the server has acknowledged. `waypost import` takes this file back into "
          "the store that a bundle came from.")
          ->excludes(watch);
  command
      .add_flag("--dry-run", given.dry_run, "List what would be sent, without using the network.")
      ->excludes(watch, verify, receipt);
  command.add_flag("--thin", given.thin,
                   "Send Comet only 15,000 points of a longer series, including its extremes.");
  add_text(command, "--project", "NAME", given.project,
           "Upload to this project. An experiment that you name goes there whatever its own "
           "project is. If you name none, the experiments of other projects are left out.");
  add_text(command, "--workspace", "NAME", given.workspace,
           "Upload to this workspace, by the same rules as `--project`.");
  command.add_flag(
      "--join", given.join,
      "Add to the experiment that has the same key on the server, or create it, even where "
      "the start mode, the project or an earlier run under that key would forbid it.");
  command.add_flag("--beside-run", given.beside_run)->group("");
  command.add_flag("--look-up", given.look_up)->group("");
}

void add_login_and_pull(CommandLine& line) {
  auto& text = line.keep<std::string>();

  line.add_command("login",
                   "Check an API key with Comet, and save it.\n\n"
                   "The key comes from a prompt, from stdin or from COMET_API_KEY. It is saved in "
                   "the file that COMET_CONFIG names, or else in `~/.comet.config`.",
                   "waypost login\n  waypost login < key.txt", login);
  CLI::App& command =
      line.add_command("pull", "Download an experiment and its last checkpoint from Comet.",
                       "waypost pull $(waypost key my-run) --store /scratch/runs",
                       [&] { return pull(line.store(), text); });
  add_text(command, "key", "KEY", text,
           "The experiment's whole key. If the store already has the experiment, its name will do.")
      ->required();
}

void add_bundle(CommandLine& line) {
  auto& outgoing = line.keep<BundleArguments>();

  CLI::App& out =
      line.add_command("bundle",
                       "Pack experiments into one file, to carry to another machine.\n\n"
                       "There, `waypost upload FILE` sends the bundle to a server, and `waypost "
                       "import FILE` merges it into a store.",
                       "waypost bundle --unsent -o /media/stick/runs.bundle",
                       [&] { return bundle(line.store(), outgoing); });
  add_text(out, "keys", "KEY", outgoing.keys, keys_help);
  line.add_filter(out, outgoing.keys, false);
  add_text(out, "-o,--output", "FILE", outgoing.output,
           "The bundle to write. This is required, except in a dry run.");
  CLI::Option* const unsent = out.add_flag("--unsent", outgoing.unsent,
                                           "Leave out what the server has already acknowledged.");
  out.add_option("--to", outgoing.to,
                 "The kind of server that `--unsent` is about. The default is WAYPOST_DESTINATION.")
      ->check(CLI::IsMember({"comet", "mlflow"}))
      ->needs(unsent);
  out.add_option("--checkpoints", outgoing.checkpoints,
                 "Which checkpoints to include. The default is all, and with `--unsent` the best "
                 "and the last.")
      ->check(CLI::IsMember({"none", "last", "best", "all"}));
  out.add_option_function<std::string>(
         "--split", [&](const std::string& size) { outgoing.split = size; },
         "Write the bundle in parts of this size, such as `700M`. Without a size, each part fits "
         "FAT's limit of 4 GiB.")
      ->expected(0, 1)
      ->type_name("[SIZE]");
  out.add_flag("--anonymize", outgoing.anonymize,
               "Mask the names of hosts and users, and leave out the binary files that hold one.");
  out.add_flag("--send-secrets", outgoing.sends_secrets,
               "Also include the files that hold a secret.");
  out.add_flag("--dry-run", outgoing.dry_run,
               "List everything that the bundle would hold, and write nothing.");
}

void add_import(CommandLine& line) {
  auto& given = line.keep<ImportArguments>();
  CLI::App& command =
      line.add_command("import",
                       "Add bundles, receipts and other trackers' logs to the store.\n\n"
                       "It also reads Comet's offline archives. A log may be a TensorBoard event "
                       "file, `trainer_state.json`, a torchtune log, CSV or JSON Lines. Importing "
                       "a file again adds only what is new.",
                       "waypost import runs.bundle .cometml-runs/*.zip\n  waypost import --project "
                       "old lightning_logs",
                       [&] { return import_files(line.store(), given); });
  add_text(command, "files", "FILE", given.files, "The files, or folders to search for them.")
      ->required();
  command.add_flag("--dry-run", given.dry_run, "Check and list the files, and write nothing.");
  add_text(command, "--project", "NAME", given.project,
           "The project of the experiments that are made from logs.");
  add_text(command, "--name", "NAME", given.name,
           "The name of those experiments. By default, each is named after its file or folder.");
  add_repeatable(command, "--tag", "TAG", given.tags,
                 "Add a tag to those experiments. Repeat the option for more.");
  add_text(command, "--step-column", "NAME", given.step_column,
           "The column that holds a table's step, if it has an unusual name, or `none` if the "
           "table has no step.");
  command
      .add_option("--decimal", given.decimal,
                  "A table's decimal mark, for numbers such as 1,234 that can be read both ways.")
      ->check(CLI::IsMember({"point", "comma"}));
  command.add_flag("--json", given.as_json, "Print a line of JSON for each experiment.");
}

}  // namespace

void add_exchange_commands(CommandLine& line) {
  add_upload(line);
  add_login_and_pull(line);
  add_bundle(line);
  add_import(line);
}

}  // namespace waypost::cli
