#pragma once

#include <map>
#include <string>

#include "uploader/comet/read_api.hpp"

namespace waypost::uploader {

inline constexpr const char* marker_name = "waypost_ledger";

/// An "other" on Comet, through which ledgers that share no files learn of each other. Each ledger
/// leaves one before it sends. If Comet shows a different one, somebody else has sent since.
struct UploaderStamp {
  /// Of the experiment's others. Its text is empty if there is none.
  static UploaderStamp among(const std::optional<Listing>& others);
  /// The text for the fields below, with slashes between them.
  [[nodiscard]] std::string encode() const;

  /// Whether its writer will also send what is not logged yet.
  [[nodiscard]] bool is_following() const { return !text.empty() && !reach_ms; }

  /// As Comet showed it.
  std::string text{};
  /// The experiment's origin token, which all copies of one experiment share.
  std::string token{};
  /// See `item::newest`.
  std::int64_t newest_ms = 0;
  /// Nothing that was logged after this has been sent. Empty while an uploader follows the run.
  std::optional<std::int64_t> reach_ms{};
  std::int64_t time_ms = 0;
  /// Random, and the same in all markers of one uploader, which numbers them with `serial`.
  std::string writer{};
  std::uint64_t serial = 0;
  /// By attempt, a record up to which Comet has acknowledged all points of the default view.
  std::map<std::string, std::uint64_t> delivered{};
};

}  // namespace waypost::uploader
