#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "store/files.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"

namespace waypost::cli {

void train(const std::string& store_path, const TrainArguments& arguments) {
  if (!store_path.empty()) setenv("WAYPOST_STORE", store_path.c_str(), 1);
  std::vector<std::string> words{"waypost-train", arguments.config};
  words.insert(words.end(), arguments.overrides.begin(), arguments.overrides.end());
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

}  // namespace waypost::cli
