#include "agent/repetition.hpp"

#include <atomic>

#include "store/hash.hpp"
#include "store/naming.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::agent {

std::optional<Repetition> Repetition::from_environment() {
  const std::string text = store::variable(repetition_variable);
  if (text.empty()) return std::nullopt;
  const std::size_t first = text.find(':');
  const std::size_t second = text.find(':', first + 1);
  Repetition repetition{text.substr(0, first), text.substr(first + 1, second - first - 1)};
  if (second != std::string::npos)
    repetition.step = store::parse_number<std::int64_t>(text.substr(second + 1));
  if (first == std::string::npos || !store::is_key(repetition.key) ||
      !store::is_key(repetition.parent) || (second != std::string::npos && !repetition.step)) {
    throw Error(ErrorKind::invalid,
                store::concat(repetition_variable, " is ", store::in_quotes(text),
                              "; unset it, or take it from `waypost repro`"));
  }
  return repetition;
}

std::string Repetition::key_for(const std::string& asked, Role role,
                                const store::Store& store) const {
  static std::atomic<bool> is_taken = false;
  if (asked == key || asked == parent) {
    is_taken = is_taken || role == Role::training;
    return key;
  }
  if (role != Role::training) return asked;
  if (!asked.empty() && store.has(asked))
    return key == parent ? asked : store::content_hash(key + asked);
  return is_taken.exchange(true) ? asked : key;
}

store::Path Repetition::parent_folder(const store::Store& store) const {
  return (store.has(parent) ? store : store::Store({}, store::Settings())).folder_of(parent);
}

void advise_after_failure(const Messages& messages, const std::string& key,
                          const store::Store& store) {
  const std::string repro = store::concat("waypost repro ", key, " ", store.option());
  messages.note(store::concat("it failed; to resume it, run it again with COMET_EXPERIMENT_KEY=",
                              key, ", or: ", repro, " --resume | sh"));
  messages.note(store::concat("to repeat it under a new key: ", repro, " | sh"));
}

}  // namespace waypost::agent
