// The options and help of the commands that make or repeat a run: `prepare`, `train`, `generate`,
// `checkpoint`, `run`, `log`, `repro` and `key`. Their work is done in tools/cli/recording/ and
// tools/cli/repro/.

#include "tools/cli/args/command_line.hpp"

namespace waypost::cli {
namespace {

void add_prepare(CommandLine& line) {
  auto& given = line.keep<PrepareArguments>();

  CLI::App& command = line.add_command(
      "prepare",
      "Turn chat data into tokens for `waypost train`.\n\n"
      "Each conversation goes through the model's chat template, and the loss will count only the "
      "assistant's turns. This needs Python with Transformers, and uses no network.",
      "waypost prepare SmolLM2-135M-Instruct chat.jsonl -o tokens.jsonl",
      [&]() -> int { prepare(given); });
  add_text(command, "model", "MODEL", given.model,
           "The model's folder, of which only the tokenizer and the chat template are read.")
      ->required();
  add_text(command, "data", "DATA", given.data,
           "Files, folders or patterns of `messages`, ShareGPT or Alpaca records, as JSON, JSON "
           "Lines, CSV, Parquet or Arrow.")
      ->required();
  add_text(command, "-o,--output", "FILE", given.output,
           "The JSON Lines file to write, with gzip if it ends in `.gz`. This is required.")
      ->required();
  add_repeatable(command, "--rename", "OLD=NEW", given.renames,
                 "Read a field under one of the usual names, as in `problem=instruction`. Repeat "
                 "the option for more.");
}

void add_train(CommandLine& line) {
  auto& given = line.keep<TrainArguments>();

  CLI::App& command = line.add_command(
      "train",
      "Train or fine-tune a language model.\n\n"
      "The same command with the same key resumes from the last checkpoint. After SIGTERM, SIGUSR1 "
      "or Ctrl-C, the trainer saves a checkpoint and exits with 75.",
      "waypost train char_lm data.path=book.txt tracking.key=$(waypost key book)\n"
      "  mpirun -n 2 waypost train finetune model.path=distilgpt2 data.path=book.txt",
      [&]() -> int { train(line.store(), given); });
  add_text(command, "config", "RECIPE", given.config,
           "A YAML file of settings, or `char_lm` or `finetune` for that recipe's defaults.")
      ->required();
  add_text(command, "overrides", "SETTING", given.overrides,
           "Settings that override the recipe's, such as `optimizer.learning_rate=1e-4`.");
  CLI::Option* const dry_run = command.add_flag(
      "--dry-run", given.is_dry_run,
      "Show the first example with its loss mask, the counts of tokens and steps, and the memory "
      "that the run will need. This needs no GPU, loads no weights and stores nothing.");
  add_integer(command, "--ranks", given.ranks, "The number of ranks that the dry run plans for.")
      ->needs(dry_run);
}

void add_checkpoint_choice(CLI::App& command, CheckpointArguments& arguments) {
  CLI::Option* const best =
      command.add_flag("--best", arguments.is_best,
                       "Take the checkpoint with the best score, instead of the newest.");
  add_integer(command, "--step", arguments.step, "Take the checkpoint of this step.")
      ->excludes(best);
}

void add_generate(CommandLine& line) {
  auto& given = line.keep<GenerateArguments>();

  CLI::App& command = line.add_command("generate", "Sample text from a checkpoint or a model.",
                                       "waypost generate book --prompt \"Once upon a time\"",
                                       [&]() -> int { generate(line.store(), given); });
  add_text(command, "key", "KEY", given.checkpoint.key,
           concat(key_help, " It may also be the folder of a model."));
  line.add_filter(command, given.checkpoint.key);
  const auto pass_on = [&](const std::string& name, const char* type, const char* help) {
    const auto keep = [&, name](const std::string& text) { given.options[name] = text; };
    command.add_option_function<std::string>(name, keep, help)->type_name(type);
  };
  pass_on("--prompt", "TEXT",
          "The text to continue, which is printed too. A model that has a chat template gets it as "
          "the user's message, and only the reply is printed.");
  pass_on("--system", "TEXT", "The system message of the chat.");
  command
      .add_flag_callback(
          "--raw", [&] { given.options["--raw"] = "true"; },
          "Continue the prompt as it is, even if the model has a chat template.")
      ->excludes("--system");
  pass_on("--tokens", "INT", "The most tokens to generate. The default is 200.");
  pass_on(
      "--temperature", "NUMBER",
      "How random the choice is. At 0, the likeliest token is always taken. The default is 0.8.");
  pass_on(
      "--top-k", "INT",
      "Sample from this many of the likeliest tokens, or from all if it is 0. The default is 50.");
  pass_on("--top-p", "NUMBER",
          "Of those tokens, keep the fewest whose probabilities add up to this. The default is 1.");
  pass_on("--seed", "INT", "The same seed gives the same text. The default is a random one.");
  pass_on("--model", "FOLDER", "The base model of a LoRA adapter, if it has moved.");
  add_checkpoint_choice(command, given.checkpoint);
}

void add_checkpoint(CommandLine& line) {
  auto& given = line.keep<TakeArguments>();

  CLI::App& command = line.add_command(
      "checkpoint",
      "Copy a checkpoint out of the store.\n\n"
      "The files are checked against their hashes. The shards of several ranks go into the folders "
      "`rank0`, `rank1` and so on. From a checkpoint of Waypost's own trainer, only the model is "
      "copied.",
      "waypost checkpoint book --best -o my-model\n  waypost checkpoint chat --merge -o merged",
      [&] {
        if (given.merges) merge_checkpoint(line.store(), given);
        return take_checkpoint(line.store(), given);
      });
  add_text(command, "key", "KEY", given.checkpoint.key,
           concat(key_help, " With `--merge`, it may also be the folder of an adapter."));
  line.add_filter(command, given.checkpoint.key);
  add_text(command, "-o,--output", "FOLDER", given.output,
           "The folder to write, which must be new or empty. This is required.")
      ->required();
  add_checkpoint_choice(command, given.checkpoint);
  CLI::Option* const merges = command.add_flag(
      "--merge", given.merges, "Fold a LoRA adapter into its base model, and write a whole model.");
  add_text(command, "--model", "FOLDER", given.base,
           "With `--merge`, the adapter's base model, if it has moved.")
      ->needs(merges);
  command
      .add_flag("--with-optimizer", given.with_optimizer,
                "Also copy the optimizer's state, and whatever else only a resume reads.")
      ->excludes(merges);
}

void add_start_options(CLI::App& command, StartArguments& given) {
  add_text(command, "--project", "NAME", given.project, "The project of a new experiment.");
  command
      .add_option("--mode", given.mode,
                  "With `create` the key must be new, and with `get` it must exist. The default, "
                  "`get_or_create`, allows both.")
      ->check(CLI::IsMember({"get_or_create", "create", "get"}));
  add_text(command, "--name", "NAME", given.name, "Name or rename the experiment.");
  add_repeatable(command, "--tag", "TAG", given.tags, "Add a tag. Repeat the option for more.");
  command.add_flag("--offline", given.offline, "Do not upload now, even if an API key is set.");
}

void add_run(CommandLine& line) {
  RunArguments& given = line.run_arguments();

  CLI::App& command =
      line.add_command("run",
                       "Run a program, and record its output and how it ends.\n\n"
                       "Inside the program, `import comet_ml` logs to the store, so code that was "
                       "written for Comet runs unchanged. The exit status is the program's.",
                       "waypost run --key $(waypost key my-run) -- python train.py --lr 3e-4",
                       [&] { return run_command(line.store(), given); });
  add_text(command, "--key", "KEY", given.key,
           "The experiment to resume, or a new key from `waypost key`. A key that the program "
           "itself passes takes precedence.");
  add_start_options(command, given);
  add_text(command, "--workspace", "NAME", given.workspace, "The workspace of a new experiment.");
  add_repeatable(command, "--no-capture", "NAME,...", given.uncaptured,
                 "Do not record these: output, command, code, git, git_patch, host, packages, job, "
                 "cpu, gpu, disk, network, or all.");
}

void add_log(CommandLine& line) {
  auto& given = line.keep<LogArguments>();

  CLI::App& command = line.add_command(
      "log",
      "Log metrics, parameters and files from a shell.\n\n"
      "If an API key is set, each call waits for its upload. In a loop, add `--offline` and upload "
      "once at the end.",
      "waypost log --key $(waypost key my-run) --name my-run --step 500 val/accuracy=0.91\n"
      "  ./evaluate | waypost log --key my-run -",
      [&] { return log(line.store(), given); });
  add_text(command, "values", "NAME=VALUE", given.values,
           "The metrics. `step=N` and `split=NAME` among them give the step and the context. A "
           "single `-` reads JSON objects from stdin, one a line, such as "
           R"(`{"step":1,"loss":0.5}`.)");
  add_text(command, "--key", "KEY", given.key,
           "The experiment to log to, or a new key from `waypost key`. This is required, except "
           "inside `waypost run`.");
  add_start_options(command, given);
  command
      .add_option_function<std::string>(
          "--step", [&](const std::string& text) { given.step = text; }, "The step of the metrics.")
      ->type_name("INT");
  command
      .add_option_function<double>(
          "--epoch", [&](double epoch) { given.epoch = epoch; }, "The epoch of the metrics.")
      ->type_name("NUMBER");
  add_text(command, "--context", "NAME", given.context,
           "The context of the metrics, such as `val`.");
  add_repeatable(command, "--param", "NAME=VALUE", given.params,
                 "Log a parameter. Repeat the option for more.");
  add_repeatable(command, "--file", "FILE", given.files,
                 "Copy a file into the experiment. Repeat the option for more.");
  command
      .add_option("--type", given.file_type,
                  "What the files are, so that Comet shows them in the matching panel. `html` is "
                  "added to the experiment's page.")
      ->check(CLI::IsMember({"image", "audio", "video", "text-sample", "html", "curve",
                             "histogram3d", "confusion-matrix"}));
  command
      .add_option("--role", given.role,
                  "The default, `evaluator`, adds to a training run without ending it. With "
                  "`training`, the call counts as the training itself.")
      ->check(CLI::IsMember({"evaluator", "training"}));
}

void add_repro(CommandLine& line) {
  auto& given = line.keep<ReproArguments>();
  CLI::App& command = line.add_command(
      "repro",
      "Print the command that repeats an experiment under a new key.\n\n"
      "Nothing is run. What has changed since, such as the commit or a package, is listed on "
      "stderr.",
      "waypost repro my-run --from-step 1200 | sh", [&] { return repro(line.store(), given); });
  add_text(command, "key", "KEY", given.key, key_help);
  line.add_filter(command, given.key);
  add_integer(command, "--from-step", given.from_step,
              "Start from the experiment's checkpoint at or before this step.")
      ->excludes(
          command.add_flag("--resume", given.resumes,
                           "Print the command that continues the experiment under its own key."));
}

void add_key(CommandLine& line) {
  auto& text = line.keep<std::string>();
  line.add_command("key",
                   "Make an experiment key from any text.\n\n"
                   "The key is the text's SHA-1, as in Comet's SDK. The same text always gives the "
                   "same key, so a job that restarts finds its experiment again.",
                   "waypost key \"gpt-small, seed 3\"", [&] { return print_key(text); })
      .add_option("text", text, "Any text that tells this run from your others.")
      ->required();
}

}  // namespace

void add_recording_commands(CommandLine& line) {
  add_key(line);
  add_run(line);
  add_log(line);
  add_repro(line);
  add_prepare(line);
  add_train(line);
  add_generate(line);
  add_checkpoint(line);
}

}  // namespace waypost::cli
