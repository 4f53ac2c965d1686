// The options and help of the commands that make or repeat a run: `train`, `generate`,
// `checkpoint`, `run`, `log`, `repro` and `key`. Their work is done in tools/cli/recording/ and
// tools/cli/repro/.

#include "tools/cli/args/command_line.hpp"

namespace waypost::cli {
namespace {

void add_train(CommandLine& line) {
  auto& given = line.keep<TrainArguments>();

  CLI::App& command =
      line.add_command("train", "Train or fine-tune a language model, or continue it by key",
                       "waypost train trainer/recipes/char_lm.yaml data.path=book.txt "
                       "tracking.key=$(waypost key book)\n  mpirun -n 2 waypost train "
                       "trainer/recipes/finetune.yaml model.path=distilgpt2 data.path=book.txt",
                       [&]() -> int { train(line.store(), given); });
  command
      .add_option("config", given.config,
                  "A recipe in YAML; or char_lm or finetune, for its defaults")
      ->required();
  command.add_option("overrides", given.overrides, "Settings, as a.b=value");
}

void add_checkpoint_choice(CLI::App& command, CheckpointArguments& arguments) {
  CLI::Option* const best =
      command.add_flag("--best", arguments.is_best, "The one with the best score, not the newest");
  add_integer(command, "--step", arguments.step, "The one of this step")->excludes(best);
}

void add_generate_and_checkpoint(CommandLine& line) {
  auto& given = line.keep<GenerateArguments>();
  auto& chosen = line.keep<CheckpointArguments>();
  auto& folder = line.keep<std::string>();

  CLI::App& command = line.add_command("generate", "Sample text from an experiment's checkpoint",
                                       "waypost generate book --prompt \"Once upon a time\"",
                                       [&]() -> int { generate(line.store(), given); });
  command.add_option("key", given.checkpoint.key, "As for show, or a model's folder")->required();
  const auto pass_on = [&](const std::string& name, const char* type, const char* help) {
    const auto keep = [&, name](const std::string& text) { given.options[name] = text; };
    command.add_option_function<std::string>(name, keep, help)->type_name(type);
  };
  pass_on("--prompt", "TEXT", "The text to continue, which is printed too");
  pass_on("--tokens", "INT", "The most to add; else 200");
  pass_on("--temperature", "NUMBER", "0 always takes the likeliest token; else 0.8");
  pass_on("--top-k", "INT", "Draw from so many of the likeliest, or with 0 from all; else 50");
  pass_on("--top-p", "NUMBER", "And of those, from the fewest whose chances reach this; else 1");
  pass_on("--seed", "INT", "Gives the same text again; else a random one");
  pass_on("--model", "FOLDER", "The model under a LoRA adapter, if it has moved");
  add_checkpoint_choice(command, given.checkpoint);

  CLI::App& out = line.add_command("checkpoint", "Copy a checkpoint out of the store",
                                   "waypost checkpoint book --best -o my-model",
                                   [&] { return take_checkpoint(line.store(), chosen, folder); });
  out.add_option("key", chosen.key, key_help)->required();
  out.add_option("-o,--output", folder, "A new or empty folder")->type_name("FOLDER")->required();
  add_checkpoint_choice(out, chosen);
}

void add_start_options(CLI::App& command, StartArguments& given) {
  command.add_option("--project", given.project, "The project of a new experiment");
  command.add_option("--mode", given.mode, "The start mode")
      ->check(CLI::IsMember({"get_or_create", "create", "get"}));
  command.add_option("--name", given.name, "The experiment's name");
  add_repeatable(command, "--tag", given.tags, "One tag to add; repeat it for more");
  command.add_flag("--offline", given.offline, "Do not upload, even with an API key");
}

void add_run(CommandLine& line) {
  RunArguments& given = line.run_arguments();

  CLI::App& command = line.add_command(
      "run", "Track the program after --; inside it, `import comet_ml` logs to the store",
      "waypost run --key $(waypost key my-run) -- python train.py --lr 3e-4",
      [&] { return run_command(line.store(), given); });
  command.add_option("--key", given.key, "As for log. A key that the program passes wins");
  add_start_options(command, given);
  command.add_option("--workspace", given.workspace, "The workspace of a new experiment");
  add_repeatable(command, "--no-capture", given.uncaptured,
                 "What not to record: output, command, code, git, git_patch, host, packages, "
                 "job, cpu, gpu, disk, network or all")
      ->type_name("NAME,...");
}

void add_log(CommandLine& line) {
  auto& given = line.keep<LogArguments>();

  CLI::App& command = line.add_command(
      "log", "Log from a shell",
      "waypost log --key $(waypost key my-run) --name my-run --step 500 val/accuracy=0.91\n"
      "  ./evaluate | waypost log --key my-run -",
      [&] { return log(line.store(), given); });
  command.add_option(
      "values", given.values,
      R"(Metrics as name=value, which step=N or split=NAME may place; or - for lines like {"step":1,"loss":0.5} on stdin)");
  command.add_option("--key", given.key,
                     "As for show; a whole key that is new makes an experiment");
  add_start_options(command, given);
  command
      .add_option_function<std::string>(
          "--step", [&](const std::string& text) { given.step = text; }, "The step of the metrics")
      ->type_name("INT");
  command.add_option_function<double>(
      "--epoch", [&](double epoch) { given.epoch = epoch; }, "Their epoch");
  command.add_option("--context", given.context, "Their context, such as validate");
  add_repeatable(command, "--param", given.params,
                 "A parameter, as name=value; repeat it for more");
  add_repeatable(command, "--file", given.files, "A file to keep; repeat it for more");
  command.add_option("--role", given.role, "An evaluator's exit does not end the training")
      ->check(CLI::IsMember({"evaluator", "training"}))
      ->capture_default_str();
}

void add_repro(CommandLine& line) {
  auto& given = line.keep<ReproArguments>();
  CLI::App& command = line.add_command(
      "repro", "Print the command that repeats an experiment under a new key",
      "waypost repro my-run --from-step 1200 | sh", [&] { return repro(line.store(), given); });
  command.add_option("key", given.key, key_help)->required();
  add_integer(command, "--from-step", given.from_step,
              "Start from its checkpoint at or before this step")
      ->excludes(
          command.add_flag("--resume", given.resumes, "Go on with the experiment itself instead"));
}

void add_key(CommandLine& line) {
  auto& text = line.keep<std::string>();
  line.add_command("key", "Make a key from any text, as Comet's SDK does",
                   "waypost key \"gpt-small, seed 3\"", [&] { return print_key(text); })
      .add_option("text", text, "The same text always gives the same key")
      ->required();
}

}  // namespace

void add_recording_commands(CommandLine& line) {
  add_train(line);
  add_generate_and_checkpoint(line);
  add_run(line);
  add_log(line);
  add_repro(line);
  add_key(line);
}

}  // namespace waypost::cli
