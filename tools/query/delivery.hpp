#pragma once

#include <string>

#include "store/experiment.hpp"
#include "uploader/report.hpp"

namespace waypost::query {

/// Whose ledger counts where an experiment has several: that of the server in the settings.
struct Server {
  static Server configured();

  /// Empty if the settings are malformed, which must not keep anybody from reading.
  std::string id;
};

/// What `waypost upload` would send, going by the ledger.
struct Delivery {
  enum class Stage : std::uint8_t { none, part, all, unknown };

  /// How much Comet has acknowledged.
  Stage stage = Stage::none;
  /// With `none`, only the points are counted.
  uploader::Amount unsent{};
  std::uint64_t possible_repeats = 0;
};

std::string_view name_of(Delivery::Stage stage);

/// `points` counts those of the default view.
Delivery delivery_of(store::Experiment& experiment, std::uint64_t points, const Server& server);

/// For a table: "all", "nothing", or the greatest of what is unsent, such as "1,200 points".
std::string unsent_in_brief(const Delivery& delivery);

store::Json to_json(const Delivery& delivery);

}  // namespace waypost::query
