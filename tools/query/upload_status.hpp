// How much of an experiment a server has acknowledged, for `ls`, `show` and the viewer. It comes
// from the ledger alone (see uploader/plan/upload_plan.hpp), so it needs no network and no API key.
#pragma once

#include <string>

#include "store/read/experiment.hpp"
#include "uploader/plan/report.hpp"
#include "uploader/servers/servers.hpp"

namespace waypost::query {

/// The server in the settings. Its ledger is the one that counts if an experiment has several.
struct Server : uploader::LedgerChoice {
  /// The id is empty if the settings are malformed, which must not keep anybody from reading.
  static Server configured();
};

/// What `waypost upload` would send, going by the ledger.
struct UploadStatus {
  enum class Stage : std::uint8_t { none, part, all, unknown };

  /// How much the server has acknowledged. It is `unknown` if records or the ledger are damaged.
  Stage stage = Stage::none;
  /// With the stage `none`, only the points are counted.
  uploader::UploadCounts unsent{};
  std::uint64_t possible_repeats = 0;
  /// A launch started over, and what it set aside is not sent.
  bool has_other_run = false;
  /// How many files hold a secret. They stay here, and do not count as unsent.
  std::uint64_t kept_files = 0;
  /// What the server will never take. That stays here too.
  uploader::UploadCounts refused{};
  store::ServerKind server = store::ServerKind::comet;
};

std::string_view name_of(UploadStatus::Stage stage);

/// Returns the ledger of that server, or else of another; see `LedgerChoice`. It is empty if none
/// can be read.
uploader::LedgerState ledger_of(const store::Experiment& experiment, const Server& server);

/// `points` is the size of the default view, which spares a plan if nothing was ever uploaded.
UploadStatus upload_status_of(store::Experiment& experiment, std::uint64_t points,
                              const Server& server);

/// Returns a cell for a table: "all", "nothing", or the most important of what is unsent, such as
/// "1,200 points".
std::string unsent_in_brief(const UploadStatus& status);

Json to_json(const UploadStatus& status);

}  // namespace waypost::query
