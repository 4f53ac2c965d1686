#pragma once

#include <string>

#include "uploader/holdings.hpp"
#include "uploader/pass.hpp"

// How ledgers that share no files learn of each other. The tasks throw `Halt` and `Error`.
namespace waypost::uploader {

inline constexpr const char* marker_name = "waypost_ledger";

/// An "other" on Comet that each ledger leaves before it sends. If it is not the one that this
/// ledger left, somebody else has sent since.
struct Marker {
  static Marker parse(const std::string& text);
  /// Of the experiment's others. Its text is empty if there is none.
  static Marker among(const std::optional<Listing>& others);

  /// The next four and a random part, with slashes between.
  std::string text;
  /// The experiment's origin token.
  std::string token{};
  /// See `item::newest`.
  std::int64_t newest_ms = 0;
  /// Nothing that was logged after this has been sent. Empty while an uploader follows the run.
  std::optional<std::int64_t> reach_ms{};
  std::int64_t time_ms = 0;
};

Task<Marker> read_marker(const Pass& pass);

/// Unless the ledger knows the marker, notes that it knows only a part of what Comet has.
/// `has_just_begun` says that the experiment appeared on Comet a moment ago.
void note_marker(const Pass& pass, const Marker& marker, bool has_just_begun);

/// `may_go_on` says that this uploader will also send what is not logged yet.
Task<> leave_marker(const Pass& pass, bool may_go_on);

/// Whether another ledger has left its marker since the handshake. If so, that is noted.
Task<bool> has_been_overtaken(const Pass& pass);

/// Brings the marker up to date, if it says something else than `may_go_on` or the run has ended.
Task<> renew_marker(const Pass& pass, bool may_go_on);

/// Keeps an older copy of the experiment from undoing what this one is about to send.
void note_newest(const Pass& pass);

}  // namespace waypost::uploader
