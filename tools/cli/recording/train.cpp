// `waypost train`, `generate` and `checkpoint --merge`. Each replaces this process with
// `waypost-train`, so that signals reach the trainer directly, and the `waypost` command itself
// needs no LibTorch. `waypost prepare` likewise replaces it with Python.

#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "agent/os/spawning.hpp"
#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "tools/cli/recording/checkpoint.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/trainer_program.hpp"
#include "trainer/text/chat_command.hpp"
#include "trainer/text/data_source.hpp"

namespace waypost::cli {
namespace {

[[noreturn]] void exec_trainer(std::vector<std::string> args) {
  const Path program = find_trainer();
  args.insert(args.begin(), "waypost-train");
  execv(program.c_str(), agent::to_argv(args).data());
  store::throw_system_error("start", program);
}

bool is_model_folder(const Path& folder) {
  std::error_code unknown;
  return exists(folder / "config.json", unknown) || exists(folder / "adapter_config.json", unknown);
}

/// An ambiguous reference counts too, so that its error reaches the user.
bool names_experiment(const std::string& store_path, const std::string& reference) {
  try {
    return !existing_store(store_path).resolve(reference).empty();
  } catch (const Error& error) {
    return error.kind() != ErrorKind::not_found;
  }
}

struct ChosenModel {
  std::string folder;
  /// The hash of the model that the training began with, or empty text if that is not known.
  std::string base_hash;
};

/// Finds the model that a user names by its folder, or as an experiment's checkpoint.
ChosenModel choose_model(const std::string& store_path, const CheckpointArguments& arguments) {
  const std::string& key = arguments.key;
  if (is_model_folder(key) &&
      (key.find('/') != std::string::npos || !names_experiment(store_path, key))) {
    if (!arguments.step && !arguments.is_best) return {key, ""};
    throw UsageError(
        "a model's folder has no checkpoints to choose from; leave out --step and --best");
  }
  const store::Store store = existing_store(store_path);
  const store::Experiment experiment(store.folder_of(store.resolve(arguments.key)));
  const Path folder = choose_checkpoint(experiment, arguments).shards.front().path;
  if (!is_model_folder(folder)) {
    throw Error(ErrorKind::invalid,
                "the checkpoint holds no language model in Hugging Face's "
                "form; `waypost checkpoint` copies it out as it is");
  }
  const store::Metadata metadata(experiment.history());
  const auto hash = metadata.parameters.find("model.hash");
  const Json known = hash == metadata.parameters.end() ? "" : hash->second.back().value;
  return {folder, known.is_string() ? known.get<std::string>() : ""};
}

}  // namespace

void train(const std::string& store_path, const TrainArguments& arguments) {
  if (arguments.ranks.value_or(1) < 1) throw UsageError("--ranks must be 1 or more");
  if (!store_path.empty()) setenv("WAYPOST_STORE", store_path.c_str(), 1);
  // Loading LibTorch can take long. The mask survives `exec`, so a signal waits for the trainer's
  // handler.
  sigset_t held{};
  sigemptyset(&held);
  for (const int signal : {SIGTERM, SIGUSR1}) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, nullptr);
  std::vector<std::string> args = arguments.overrides;
  args.insert(args.begin(), arguments.config);
  if (arguments.is_dry_run)
    args.insert(args.begin(), {"--dry-run", std::to_string(arguments.ranks.value_or(0))});
  exec_trainer(args);
}

void prepare(const PrepareArguments& arguments) {
  Json renames = Json::object();
  for (const std::string& rename : arguments.renames) {
    const std::size_t equals = rename.rfind('=');
    if (equals == std::string::npos)
      throw UsageError("--rename takes OLD=NEW, as in --rename problem=instruction");
    renames[rename.substr(0, equals)] = rename.substr(equals + 1);
  }
  std::vector<std::string> args{"prepare", arguments.model, arguments.output, store::dump(renames)};
  for (const std::string& path : arguments.data) {
    const trainer::DataSource data = trainer::find_data(path);
    if (!data.skipped.empty()) print_error(data.describe_skipped());
    args.insert(args.end(), data.files.begin(), data.files.end());
  }
  args = trainer::chat_command(args);
  const std::vector<char*> argv = agent::to_argv(args);
  execvp(argv[0], argv.data());
  throw Error(ErrorKind::not_found,
              concat("cannot start ", args[0], "; ", trainer::no_python_cure));
}

void generate(const std::string& store_path, const GenerateArguments& arguments) {
  const auto [folder, base_hash] = choose_model(store_path, arguments.checkpoint);
  std::vector<std::string> args{"--generate", "folder=" + folder, "base_hash=" + base_hash};
  for (const auto& [option, value] : arguments.options) args.push_back(concat(option, "=", value));
  exec_trainer(args);
}

void merge_checkpoint(const std::string& store_path, const TakeArguments& arguments) {
  const Path output = output_folder(arguments.output);
  const auto [folder, base_hash] = choose_model(store_path, arguments.checkpoint);
  exec_trainer({"--merge", folder, arguments.base, base_hash, output});
}

}  // namespace waypost::cli
