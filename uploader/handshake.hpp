#pragma once

#include <string>

#include "uploader/holdings.hpp"
#include "uploader/pass.hpp"

namespace waypost::uploader {

/// The ledger's item for how the experiment came to be on Comet.
inline constexpr const char* registration_item = "registration";
inline constexpr const char* registered_by_us = "created";
inline constexpr const char* registered_by_another = "joined";

inline constexpr const char* marker_name = "waypost_ledger";

/// An "other" on Comet that each ledger leaves when it begins to send. If it is not the one that
/// this ledger left, somebody else has sent since.
struct Marker {
  /// Of the experiment's others. Its text is empty if there is none.
  static Marker among(const std::optional<Listing>& others);

  [[nodiscard]] std::int64_t reach() const {
    return reach_ms < 0 ? std::max(newest_ms, reach_of_unknown_sender()) : reach_ms;
  }

  /// The next four and a random part, with slashes between.
  std::string text;
  /// The experiment's origin token.
  std::string token{};
  /// See `item::newest`.
  std::int64_t newest_ms = 0;
  /// See `item::foreign_reach`. -1 from an uploader that follows the run, and so may go on.
  std::int64_t reach_ms = -1;
  std::int64_t time_ms = 0;
};

/// Registers the experiment on Comet or joins it there, as its start mode says, and notes
/// whether another ledger has been at it. `look_up` is Comet's answer about the
/// key. Throws `Halt`, or `Error` if Comet or the mode refuses.
Task<> shake_hands(const Pass& pass, const Answer& look_up, bool offline);

/// Keeps an older copy of the experiment from undoing what this one is about to send.
void note_newest(const Pass& pass);
/// Tells other ledgers of that, if the run has gone on since the handshake.
Task<> renew_marker(const Pass& pass);

}  // namespace waypost::uploader
