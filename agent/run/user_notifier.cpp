#include "agent/run/user_notifier.hpp"

#include <unistd.h>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {

UserNotifier::UserNotifier(const Options& options)
    : quiet_(options.quiet), on_message_(options.on_message) {}

void UserNotifier::inform(std::string_view line) const noexcept {
  if (!quiet_) warn(line);
}

void UserNotifier::warn(std::string_view line) const noexcept {
  try {
    if (on_message_) {
      on_message_(line);
      return;
    }
    const std::string text = concat("waypost: ", store::escape_controls(line), "\n");
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
  } catch (...) {
    return;  // There is nowhere left to report it.
  }
}

void UserNotifier::warn_once(std::string_view topic, std::string_view line,
                             int lines_max) const noexcept {
  const std::uint64_t hash = (store::checksum(topic) << 32U) | (store::checksum(line) >> 32U) | 1U;
  for (std::atomic<std::uint64_t>& slot : *shown_) {
    std::uint64_t found = 0;
    if (slot.compare_exchange_strong(found, hash)) {
      warn(&slot == &shown_->back() ? "there are more such warnings, which are not shown" : line);
      return;
    }
    if (found == hash || (found >> 32U == hash >> 32U && --lines_max == 0)) return;
  }
}

void UserNotifier::advise_after_failure(const std::string& key, const store::Store& store) const {
  const std::string repro = concat("waypost repro ", key, " ", store.option());
  inform(concat("it failed; to resume it: ", repro, " --resume | sh"));
  inform(concat("to repeat it under a new key: ", repro, " | sh"));
}

}  // namespace waypost::agent
