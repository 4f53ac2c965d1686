#include "agent/run/user_notifier.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {

/// Hashes, with no lock: a forked child may warn too, whatever the parent's threads held.
struct UserNotifier::Said {
  /// The topic's in the upper half, and the line's in the lower.
  std::array<std::atomic<std::uint64_t>, 512> lines{};
};

UserNotifier::UserNotifier(const Options& options)
    : quiet_(options.quiet), on_message_(options.on_message), said_(std::make_shared<Said>()) {}

void UserNotifier::note(std::string_view line) const noexcept {
  if (!quiet_) warn(line);
}

void UserNotifier::warn(std::string_view line) const noexcept {
  try {
    if (on_message_) {
      on_message_(line);
      return;
    }
    const std::string text = store::concat("waypost: ", store::escape_controls(line), "\n");
    [[maybe_unused]] const ssize_t written = ::write(STDERR_FILENO, text.data(), text.size());
  } catch (...) {
    return;  // There is nowhere left to report it.
  }
}

void UserNotifier::warn_once(std::string_view topic, const std::string& line) const noexcept {
  const std::uint64_t hash = (store::checksum(topic) << 32U) | (store::checksum(line) >> 32U) | 1U;
  int lines_left = 20;
  for (std::atomic<std::uint64_t>& slot : said_->lines) {
    std::uint64_t found = 0;
    if (slot.compare_exchange_strong(found, hash)) {
      warn(line);
      return;
    }
    if (found == hash || (found >> 32U == hash >> 32U && --lines_left == 0)) return;
  }
}

void UserNotifier::advise_after_failure(const std::string& key, const store::Store& store) const {
  const std::string repro = store::concat("waypost repro ", key, " ", store.option());
  note(store::concat("it failed; to resume it: ", repro, " --resume | sh"));
  note(store::concat("to repeat it under a new key: ", repro, " | sh"));
}

}  // namespace waypost::agent
