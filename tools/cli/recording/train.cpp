#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "tools/cli/recording/checkpoint.hpp"
#include "tools/cli/selection.hpp"

namespace waypost::cli {
namespace {

[[noreturn]] void become_trainer(std::vector<std::string> words) {
  words.insert(words.begin(), "waypost-train");
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);

  std::error_code unknown;
  const store::Path beside =
      std::filesystem::read_symlink("/proc/self/exe", unknown).parent_path() / words[0];
  if (!unknown) execv(beside.c_str(), argv.data());
  execvp(argv[0], argv.data());
  if (errno != ENOENT) store::throw_system_error("start", words[0]);
  throw Error(ErrorKind::not_found,
              "waypost-train is neither beside this program nor on PATH; "
              "build Waypost with the trainer, as `tools/dev build` does");
}

bool is_model_folder(const store::Path& folder) {
  std::error_code unknown;
  return exists(folder / "config.json", unknown) || exists(folder / "adapter_config.json", unknown);
}

bool names_experiment(const std::string& store_path, const std::string& reference) {
  try {
    return !existing_store(store_path).resolve(reference).empty();
  } catch (const Error& error) {
    return error.kind() != ErrorKind::not_found;
  }
}

/// What `waypost-train --generate` needs to know of an experiment.
std::vector<std::string> words_for_checkpoint(const std::string& store_path,
                                              const CheckpointArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::Experiment experiment(store.folder_of(store.resolve(arguments.key)));
  const store::Path folder = choose_checkpoint(experiment, arguments).shards.front().path;
  if (!is_model_folder(folder)) {
    throw Error(ErrorKind::invalid,
                "the checkpoint holds no language model in Hugging Face's "
                "form; `waypost checkpoint` takes it out as it is");
  }
  const store::Metadata metadata(experiment.history());
  const auto hash = metadata.parameters.find("model.hash");
  const store::Json known = hash == metadata.parameters.end() ? "" : hash->second.back().value;
  return {"folder=" + folder.native(),
          "base_hash=" + (known.is_string() ? known.get<std::string>() : "")};
}

}  // namespace

void train(const std::string& store_path, const TrainArguments& arguments) {
  if (!store_path.empty()) setenv("WAYPOST_STORE", store_path.c_str(), 1);
  // Loading LibTorch can take long, and a signal must wait for the trainer's handler.
  sigset_t held{};
  sigemptyset(&held);
  for (const int signal : {SIGTERM, SIGUSR1}) sigaddset(&held, signal);
  pthread_sigmask(SIG_BLOCK, &held, nullptr);
  std::vector<std::string> words = arguments.overrides;
  words.insert(words.begin(), arguments.config);
  become_trainer(words);
}

void generate(const std::string& store_path, const GenerateArguments& arguments) {
  const std::string& key = arguments.checkpoint.key;
  const bool is_folder = is_model_folder(key) &&
                         (key.find('/') != std::string::npos || !names_experiment(store_path, key));
  if (is_folder && (arguments.checkpoint.step || arguments.checkpoint.is_best))
    throw UsageError("a folder is one checkpoint; leave out --step and --best");
  std::vector<std::string> words = is_folder
                                       ? std::vector{"folder=" + key}
                                       : words_for_checkpoint(store_path, arguments.checkpoint);
  words.insert(words.begin(), "--generate");
  for (const auto& [option, value] : arguments.options)
    words.push_back(store::concat(option, "=", value));
  become_trainer(words);
}

}  // namespace waypost::cli
