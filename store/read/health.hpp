// An experiment's health says what its state does not: that a running job hangs, that a loss has
// diverged, or that the disk is full. Like the state, it is never stored, and each reader works it
// out. docs/how-to/alerts.md has the rules for users.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "store/read/experiment.hpp"

namespace waypost::store {

struct Health {
  /// If several apply, the last of these wins.
  enum class Kind : std::uint8_t { ok, diverged, stalled, disk_full };

  Kind kind = Kind::ok;
  /// What was seen, as a phrase. It is empty for `ok`.
  std::string reason{};
  /// Tells one stall of a launch from the next: the time of the last progress before it.
  std::int64_t since_ms = 0;
};

/// In the order of `Health::Kind`.
inline constexpr std::array<std::string_view, 4> health_names{"ok", "diverged", "stalled",
                                                              "disk_full"};
std::string_view name_of(Health::Kind kind);

/// Reads only indexes, unless a running job has made no progress for five minutes.
Health health_of(const Experiment& experiment);

}  // namespace waypost::store
