#include "trainer/program/chat_prompt.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include "agent/os/spawning.hpp"
#include "store/base/temp_files.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/models/model_folder.hpp"
#include "trainer/text/chat_command.hpp"

namespace waypost::trainer {

bool has_chat_template(const Path& folder) {
  bool has_template = store::is_present(folder / "chat_template.jinja");
  if (const Path file = folder / "tokenizer_config.json"; store::is_present(file)) {
    parse_json_file(file, [&](const Json& config) {
      has_template |= !config.value("chat_template", Json()).empty();
    });
  }
  return has_template;
}

ChatPrompt chat_prompt(const Path& folder, const std::string& system, const std::string& prompt) {
  constexpr const char* other_way = "; --raw continues the prompt without the chat template";
  const store::TempFolder scratch;
  const Path answer = scratch.path() / "prompt.json";
  const std::vector<std::string> command = chat_command({"prompt", folder, answer, system, prompt});
  pid_t pid = 0;
  const int error =
      agent::spawn(command, agent::environment_with({}), {-1, STDERR_FILENO, STDERR_FILENO}, pid,
                   agent::SignalDelivery::same_group);
  require(error == 0, "cannot start ", command.front(), "; ", no_python_cure, other_way);
  while (waitpid(pid, nullptr, 0) < 0 && errno == EINTR) continue;
  require(store::is_present(answer), "the chat template could not be applied", other_way);
  ChatPrompt chat;
  parse_json_file(answer, [&](const Json& made) {
    chat = {made.at("tokens").get<Tokens>(), made.at("end_tokens").get<Tokens>()};
  });
  return chat;
}

}  // namespace waypost::trainer
