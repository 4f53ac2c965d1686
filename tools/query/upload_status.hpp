#pragma once

#include <string>

#include "store/read/experiment.hpp"
#include "uploader/ledger/ledger_state.hpp"
#include "uploader/plan/report.hpp"

namespace waypost::query {

/// Whose ledger counts where an experiment has several: that of the server in the settings.
struct Server {
  static Server configured();

  /// Empty if the settings are malformed, which must not keep anybody from reading.
  std::string id;
};

/// What `waypost upload` would send, going by the ledger.
struct UploadStatus {
  enum class Stage : std::uint8_t { none, part, all, unknown };

  /// How much Comet has acknowledged.
  Stage stage = Stage::none;
  /// With `none`, only the points are counted.
  uploader::UploadCounts unsent{};
  std::uint64_t possible_repeats = 0;
  /// A launch started over, and what it set aside is not sent.
  bool has_other_run = false;
  /// Files that hold a secret. They stay here, and are not unsent.
  std::uint64_t kept_files = 0;
};

std::string_view name_of(UploadStatus::Stage stage);

/// The ledger of that server, or else of any other. It is empty if none can be read.
uploader::LedgerState ledger_of(const store::Experiment& experiment, const Server& server);

/// `points` counts those of the default view.
UploadStatus delivery_of(store::Experiment& experiment, std::uint64_t points, const Server& server);

/// For a table: "all", "nothing", or the greatest of what is unsent, such as "1,200 points".
std::string unsent_in_brief(const UploadStatus& delivery);

store::Json to_json(const UploadStatus& delivery);

}  // namespace waypost::query
