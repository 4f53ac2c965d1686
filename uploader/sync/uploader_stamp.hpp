// An uploader's stamp is an "other" on the server, through which ledgers that share no files learn
// of each other. Each uploader leaves its stamp before it sends. If the server then shows a
// different one, somebody else has sent since. This file has the stamp's text; lease_rules.hpp says
// what follows from seeing one.
//
// The text is `TOKEN/LAST_TRAINED/WATERMARK/WRITTEN/WRITER/SERIAL`, then `/ATTEMPT=RECORD` for each
// entry of `delivered`. Other releases read it, so new fields may only be added at the end.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace waypost::uploader {

inline constexpr const char* stamp_name = "waypost_ledger";

struct UploaderStamp {
  /// Whether the stamp's writer will also send what is not logged yet.
  [[nodiscard]] bool is_following() const { return !text.empty() && !watermark_ms; }

  /// The stamp as the server shows it. Empty if the server has none.
  std::string text{};
  /// The experiment's creation token, which all copies of one experiment share.
  std::string token{};
  /// The writer's `ledger_key::last_trained_at`.
  std::int64_t last_trained_ms = 0;
  /// Nothing that was logged after this time has been sent. Empty while the writer follows the run,
  /// which is written as -1.
  std::optional<std::int64_t> watermark_ms{};
  /// When the stamp was written, by its writer's clock.
  std::int64_t written_ms = 0;
  /// A random word that is the same in all stamps of one uploader, which numbers them with
  /// `serial`.
  std::string writer{};
  std::uint64_t serial = 0;
  /// By attempt, a record up to which the server has acknowledged all points of the default view.
  std::map<std::string, std::uint64_t> delivered{};
};

/// Takes any text, since anybody can edit an "other". A stamp whose times cannot be read has no
/// watermark, so that the reader assumes that anything may have been sent.
UploaderStamp parse_stamp(const std::string& text);

/// Writes all fields but `text`. To stay within 1,000 characters it lists only the latest attempts.
std::string format_stamp(const UploaderStamp& stamp);

}  // namespace waypost::uploader
