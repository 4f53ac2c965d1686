#include "agent/os/spawning.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>

#include "store/base/text.hpp"

namespace waypost::agent {

std::vector<char*> to_argv(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  for (std::size_t index = 0; index < strings.size(); ++index)
    pointers[index] = strings[index].data();
  return pointers;
}

std::vector<std::string> environment_with(const Variables& changes) {
  std::vector<std::string> entries;
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!changes.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : changes) entries.push_back(concat(name, "=", value));
  return entries;
}

int spawn(std::vector<std::string> arguments, std::vector<std::string> environment,
          const std::array<int, 3>& streams, pid_t& pid, SignalDelivery signals) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int target : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    const int source = streams.at(static_cast<std::size_t>(target));
    if (source < 0) {
      posix_spawn_file_actions_addopen(&actions, target, "/dev/null", O_RDWR, 0);
    } else {
      posix_spawn_file_actions_adddup2(&actions, source, target);
    }
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t blocked;
  (signals == SignalDelivery::same_group_blocked ? sigfillset : sigemptyset)(&blocked);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  const int session = signals == SignalDelivery::own_session ? POSIX_SPAWN_SETSID : 0;
  posix_spawnattr_setflags(&attributes, static_cast<short>(POSIX_SPAWN_SETSIGMASK | session));
  const int error = posix_spawnp(&pid, arguments[0].c_str(), &actions, &attributes,
                                 to_argv(arguments).data(), to_argv(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace waypost::agent
