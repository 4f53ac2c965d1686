// The `waypost` command's grammar and help.

#include <algorithm>
#include <csignal>
#include <functional>
#include <map>

#include <CLI/CLI.hpp>

#include "store/interruption.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"

namespace waypost::cli {
namespace {

constexpr const char* key_help = "A key, the start of one, or an experiment's name";

/// Puts a command's example, which it keeps as its footer, before all else.
class ExampleFirst : public CLI::Formatter {
 public:
  std::string make_help(const CLI::App* app, std::string name,
                        CLI::AppFormatMode mode) const override {
    return "Example:\n  " + app->get_footer() + "\n\n" +
           Formatter::make_help(app, std::move(name), mode);
  }
  std::string make_footer(const CLI::App* /*app*/) const override { return {}; }
};

class CommandLine {
 public:
  CommandLine() {
    app_.formatter(std::make_shared<ExampleFirst>());
    app_.footer("waypost log --key $(waypost key my-run) --step 1 loss=0.5 && waypost ls");
    app_.set_version_flag("--version", "waypost " WAYPOST_VERSION);
    app_.require_subcommand(0, 1);
    add_store_option(app_);
    add_train();
    add_generate_and_checkpoint();
    add_run();
    add_log();
    add_upload();
    add_login_and_pull();
    add_bundle_and_import();
    add_readers();
    add_export();
    add_maintenance();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(take_wrapped_command({argv, argv + argc}), argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const std::string command =
          app_.get_subcommands().empty() ? "" : app_.get_subcommands()[0]->get_name() + " ";
      const bool is_unknown = command.empty() && argc > 1 && argv[1][0] != '-';
      if (command == "run " && run_.command.empty()) throw UsageError(needs_dashes);
      throw UsageError((is_unknown ? std::string("there is no command ") + argv[1] : error.what()) +
                       "; see `waypost " + command + "--help`");
    }
    if (!app_.get_subcommands().empty()) return actions_.at(app_.get_subcommands()[0])();
    std::cerr << app_.help();
    return wrong_usage;
  }

 private:
  /// What follows `run --` is another program's, and no parser may touch it. Returns how many
  /// words are left.
  int take_wrapped_command(const std::vector<std::string>& words) {
    const auto dashes = std::ranges::find(words, "--");
    const auto name = std::find_if(words.begin() + 1, dashes, [this](const std::string& word) {
      return std::ranges::any_of(actions_,
                                 [&](const auto& one) { return one.first->get_name() == word; });
    });
    if (dashes == words.end() || *name != "run") return static_cast<int>(words.size());
    run_.command.assign(dashes + 1, words.end());
    return static_cast<int>(dashes - words.begin());
  }

  void add_store_option(CLI::App& command) {
    command
        .add_option("--store", store_,
                    "Else WAYPOST_STORE, else COMET_OFFLINE_DIRECTORY, else ./.waypost")
        ->type_name("FOLDER");
  }

  CLI::App& add_command(const std::string& name, const std::string& purpose,
                        const std::string& example, std::function<int()> action) {
    CLI::App& command = *app_.add_subcommand(name, purpose);
    command.footer(example);
    add_store_option(command);
    actions_[&command] = std::move(action);
    return command;
  }

  void add_train() {
    CLI::App& command =
        add_command("train", "Train or fine-tune a language model, or continue it by key",
                    "waypost train trainer/recipes/char_lm.yaml data.path=book.txt "
                    "tracking.key=$(waypost key book)\n  mpirun -n 2 waypost train "
                    "trainer/recipes/finetune.yaml model.path=distilgpt2 data.path=book.txt",
                    [this]() -> int { train(store_, train_); });
    command.add_option("config", train_.config, "A recipe in YAML")->required();
    command.add_option("overrides", train_.overrides, "Settings, as a.b=value");
  }

  static void add_checkpoint_choice(CLI::App& command, CheckpointArguments& arguments) {
    CLI::Option* const best = command.add_flag("--best", arguments.is_best,
                                               "The one with the best score, not the newest");
    command
        .add_option_function<std::string>(
            "--step",
            [&arguments](const std::string& text) {
              arguments.step = store::parse_number<std::int64_t>(text);
              if (!arguments.step) throw CLI::ValidationError("--step takes a whole number");
            },
            "The one of this step")
        ->type_name("INT")
        ->excludes(best);
  }

  void add_generate_and_checkpoint() {
    CLI::App& command = add_command("generate", "Sample text from an experiment's checkpoint",
                                    "waypost generate book --prompt \"Once upon a time\"",
                                    [this]() -> int { generate(store_, generate_); });
    command.add_option("key", generate_.checkpoint.key, "As for show, or a model's folder")
        ->required();
    const auto pass_on = [&](const std::string& name, const char* type, const char* help) {
      const auto keep = [this, name](const std::string& text) { generate_.options[name] = text; };
      command.add_option_function<std::string>(name, keep, help)->type_name(type);
    };
    pass_on("--prompt", "TEXT", "The text to continue, which is printed too");
    pass_on("--tokens", "INT", "The most to add; else 200");
    pass_on("--temperature", "NUMBER", "0 always takes the likeliest token; else 0.8");
    pass_on("--top-k", "INT", "Draw from so many of the likeliest, or with 0 from all; else 50");
    pass_on("--top-p", "NUMBER", "And of those, from the fewest whose chances reach this; else 1");
    pass_on("--seed", "INT", "Gives the same text again; else a random one");
    pass_on("--model", "FOLDER", "The model under a LoRA adapter, if it has moved");
    add_checkpoint_choice(command, generate_.checkpoint);

    CLI::App& out = add_command("checkpoint", "Copy a checkpoint out of the store",
                                "waypost checkpoint book --best -o my-model",
                                [this] { return take_checkpoint(store_, checkpoint_, text_); });
    out.add_option("key", checkpoint_.key, key_help)->required();
    out.add_option("-o,--output", text_, "A new or empty folder")->type_name("FOLDER")->required();
    add_checkpoint_choice(out, checkpoint_);
  }

  void add_run() {
    CLI::App& command = add_command(
        "run", "Track the program after --; inside it, `import comet_ml` logs to the store",
        "waypost run --key $(waypost key my-run) -- python train.py --lr 3e-4",
        [this] { return run_command(store_, run_); });
    command.add_option("--key", run_.key, "As for log. A key that the program passes wins");
    command.add_option("--project", run_.project, "The project of a new experiment");
    command.add_option("--workspace", run_.workspace, "Its workspace");
    command.add_option("--mode", run_.mode, "The start mode")
        ->check(CLI::IsMember({"get_or_create", "create", "get"}));
    command.add_option("--name", run_.name, "The experiment's name");
    command.add_option("--tag", run_.tags, "One tag to add; repeat it for more")
        ->allow_extra_args(false);
    command
        .add_option("--no-capture", run_.uncaptured,
                    "What not to record: output, command, code, git, git_patch, host, packages, "
                    "job, cpu, gpu, disk, network or all")
        ->allow_extra_args(false)
        ->type_name("NAME,...");
    command.add_flag("--offline", run_.offline, "Do not upload, even with an API key");
  }

  void add_log() {
    CLI::App& command = add_command(
        "log", "Log from a shell",
        "waypost log --key $(waypost key my-run) --name my-run --step 500 val/accuracy=0.91\n"
        "  ./evaluate | waypost log --key my-run -",
        [this] { return log(store_, log_); });
    command.add_option(
        "values", log_.values,
        R"(Metrics as name=value, or - for lines like {"step":1,"loss":0.5} on stdin)");
    command.add_option("--key", log_.key,
                       "As for show; a whole key that is new makes an experiment");
    command
        .add_option_function<std::string>(
            "--step", [this](const std::string& text) { log_.step = text; },
            "The step of the metrics")
        ->type_name("INT");
    command.add_option_function<double>(
        "--epoch", [this](double epoch) { log_.epoch = epoch; }, "Their epoch");
    command.add_option("--context", log_.context, "Their context, such as validate");
    command.add_option("--param", log_.params, "A parameter, as name=value")
        ->allow_extra_args(false);
    command.add_option("--file", log_.files, "A file to keep")->allow_extra_args(false);
    command.add_option("--tag", log_.tags, "One tag to add; repeat it for more")
        ->allow_extra_args(false);
    command.add_option("--name", log_.name, "The experiment's name");
    command.add_option("--project", log_.project, "The project of a new experiment");
    command.add_option("--mode", log_.mode, "The start mode")
        ->check(CLI::IsMember({"get_or_create", "create", "get"}));
    command.add_option("--role", log_.role, "An evaluator's exit does not end the training")
        ->check(CLI::IsMember({"evaluator", "training"}))
        ->capture_default_str();
    command.add_flag("--offline", log_.offline, "Do not upload, even with an API key");
  }

  void add_upload() {
    CLI::App& command = add_command("upload", "Send Comet what it does not have yet",
                                    "waypost upload --store /scratch/runs --watch\n  waypost "
                                    "upload /media/stick/runs.bundle --receipt runs.receipt",
                                    [this] { return upload(store_, upload_); });
    command.add_option("keys", upload_.keys,
                       "Keys, names, bundles or Comet's archives; else all of the store");
    command.add_option("--checkpoints", upload_.checkpoints, "Which go, once a run is over")
        ->check(CLI::IsMember({"none", "last", "best", "all"}))
        ->capture_default_str();
    CLI::Option* const watch =
        command.add_flag("--watch", upload_.watch,
                         "Follow running jobs, until Ctrl-C or the end of those that are named");
    CLI::Option* const verify =
        command
            .add_flag("--verify", upload_.verify,
                      "Compare Comet with each metric and file, and send what is missing")
            ->excludes(watch);
    CLI::Option* const receipt =
        command
            .add_option("--receipt", upload_.receipt,
                        "Write what Comet has acknowledged, for `waypost import`")
            ->type_name("FILE")
            ->excludes(watch);
    command.add_flag("--dry-run", upload_.dry_run, "List what would leave, and contact nobody")
        ->excludes(watch, verify, receipt);
    command.add_flag("--thin", upload_.thin,
                     "Send 15,000 points of a longer series, with its extremes");
    command.add_option("--project", upload_.project, "Where an experiment goes that Comet lacks");
    command.add_option("--workspace", upload_.workspace, "Likewise");
    command.add_flag("--join", upload_.join,
                     "Go ahead whether or not Comet has the key, whatever the start mode");
    command.add_flag("--beside-run", upload_.beside_run)->group("");
    command.add_flag("--look-up", upload_.look_up)->group("");
  }

  void add_login_and_pull() {
    add_command("login", "Check an API key with Comet, and save it in ~/.comet.config",
                "waypost login\n  waypost login < key.txt\n  COMET_API_KEY=... waypost login",
                login);
    CLI::App& command = add_command("pull", "Fetch an experiment and its checkpoint from Comet",
                                    "waypost pull $(waypost key my-run) --store /scratch/runs",
                                    [this] { return pull(store_, text_); });
    command.add_option("key", text_, "Its whole key, unless the store has it")->required();
  }

  void add_bundle_and_import() {
    CLI::App& out = add_command("bundle", "Write experiments into one file, to carry them out",
                                "waypost bundle --unsent -o /media/stick/runs.bundle",
                                [this] { return bundle(store_, bundle_); });
    out.add_option("keys", bundle_.keys, "Keys, starts of keys, or names; else all experiments");
    out.add_option("-o,--output", bundle_.output, "The bundle")->type_name("FILE");
    out.add_flag("--unsent", bundle_.unsent, "Leave out what Comet has acknowledged");
    out.add_option("--checkpoints", bundle_.checkpoints, "Which go: all, or with --unsent the last")
        ->check(CLI::IsMember({"none", "last", "best", "all"}));
    out.add_option_function<std::string>(
           "--split", [this](const std::string& size) { bundle_.split = size; },
           "Write parts of this size, such as 700M; else of FAT's 4 GiB")
        ->expected(0, 1)
        ->type_name("[SIZE]");
    out.add_flag("--anonymize", bundle_.anonymize,
                 "Strip the names of hosts and users, though not from inside files");
    out.add_flag("--dry-run", bundle_.dry_run, "List all that it would hold, and write nothing");

    CLI::App& in =
        add_command("import", "Merge bundles, Comet's archives or receipts into the store",
                    "waypost import runs.bundle .cometml-runs/*.zip",
                    [this] { return import_files(store_, import_); });
    in.add_option("files", import_.files, "Files, or folders of them")->required();
    in.add_flag("--dry-run", import_.dry_run, "Check and list them, and write nothing");
  }

  void add_readers() {
    CLI::App& ls =
        add_command("ls", "List the experiments, oldest first", "waypost ls --store /scratch/runs",
                    [this] { return list(store_, as_json_); });
    ls.add_flag("--json", as_json_, "Print an array of objects");

    CLI::App& one =
        add_command("show", "Show an experiment's parameters, metrics, attempts and files",
                    "waypost show 9f2c", [this] { return show(store_, text_, as_json_); });
    one.add_option("key", text_, key_help)->required();
    one.add_flag("--json", as_json_, "Print one object");

    CLI::App& key =
        add_command("key", "Make a key from any text, as Comet's SDK does",
                    "waypost key \"gpt-small, seed 3\"", [this] { return print_key(text_); });
    key.add_option("text", text_, "The same text always gives the same key")->required();
  }

  void add_export() {
    CLI::App& command =
        add_command("export", "Write an experiment's points, or an archive for Comet",
                    "waypost export 9f2c --format csv -o points.csv\n  waypost export 9f2c "
                    "--format comet -o run.zip",
                    [this] { return export_points(store_, export_); });
    command.add_option("key", export_.key, key_help)->required();
    command.add_option("--format", export_.format, "Else as FILE ends, else jsonl")
        ->check(CLI::IsMember({"jsonl", "csv", "sqlite", "comet"}));
    command.add_option("-o,--output", export_.output, "Instead of stdout")->type_name("FILE");
    command.add_option("--file", export_.file, "Instead of points, the logged file of this name")
        ->type_name("NAME");
    command.add_flag("--all", export_.all, "Include points that were replaced or rewound");
  }

  void add_maintenance() {
    CLI::App& clean = add_command("gc", "Seal, merge and clear up after attempts that are over",
                                  "waypost gc --dry-run\n  waypost gc --delete 9f2c",
                                  [this] { return gc(store_, gc_); });
    CLI::Option* const keys =
        clean.add_option("keys", gc_.keys, "Keys, starts of keys, or names; else all experiments");
    clean.add_flag("--dry-run", gc_.dry_run, "Say what would be done, and do nothing");
    CLI::Option* const deletes =
        clean.add_flag("--delete", gc_.deletes, "Delete the named experiments, uploaded or not")
            ->needs(keys);
    clean.add_flag("--force", gc_.force, "Also one that has merely gone silent on another host")
        ->needs(deletes);

    CLI::App& check =
        add_command("doctor", "Check the filesystem, the free space and every checksum",
                    "waypost doctor --store /scratch/runs",
                    [this] { return probes_comet_ ? probe_comet() : doctor(store_, keys_); });
    CLI::Option* const checked =
        check.add_option("keys", keys_, "Keys, starts of keys, or names; else all experiments");
    check
        .add_flag("--comet", probes_comet_,
                  "Instead, find out how your Comet treats repeats, bursts and reads")
        ->excludes(checked);
  }

  CLI::App app_{"Records training runs offline, and delivers them to Comet later.", "waypost"};
  std::map<const CLI::App*, std::function<int()>> actions_;
  std::string store_;
  std::string text_;
  std::vector<std::string> keys_;
  bool as_json_ = false;
  bool probes_comet_ = false;
  TrainArguments train_;
  GenerateArguments generate_;
  CheckpointArguments checkpoint_;
  RunArguments run_;
  LogArguments log_;
  UploadArguments upload_;
  BundleArguments bundle_;
  ImportArguments import_;
  ExportArguments export_;
  GcArguments gc_;
};

}  // namespace
}  // namespace waypost::cli

int main(int argc, char** argv) {
  using namespace waypost::cli;
  try {
    // A reader that has gone must not cut an upload or a clean-up short.
    struct sigaction ignore{};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGPIPE, &ignore, nullptr);
    const int status = CommandLine().run(argc, argv);
    flush_output();
    return status;
  } catch (const waypost::store::Interrupted& interruption) {
    return 128 + interruption.signal;
  } catch (const UsageError& error) {
    complain(error.what());
    return wrong_usage;
  } catch (const std::exception& error) {
    complain(error.what());
    return not_done;
  }
}
