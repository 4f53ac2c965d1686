#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>

#include "store/base/file_extents.hpp"
#include "store/read/checkpoints.hpp"
#include "uploader/destination/placement.hpp"
#include "uploader/net/network.hpp"
#include "uploader/plan/report.hpp"

namespace waypost::uploader {

/// By content hash.
using PackagedFiles = std::map<std::string, store::FileExtents>;

struct DeliveryOptions {
  store::CheckpointChoice checkpoints = store::CheckpointChoice::best_and_last;
  /// Sends the files that hold a secret too.
  bool sends_secrets = false;
  /// Sends no more of a series than Comet keeps.
  bool thins = false;
  /// Compares Comet with the store first, and after sending what was missing.
  bool verifies = false;
  /// Treats the modes `create` and `get` as `get_or_create`.
  bool joins = false;
  /// Selects the experiments that name this project and workspace or none, and sends them there.
  Placement placement{};
  /// The user has named each experiment, so it goes to `placement` whatever it names itself.
  bool moves = false;

  /// How long a batch with no answer is looked for on Comet before it is sent again.
  Duration settle_timeout = std::chrono::seconds(10);
  /// How long to wait for another uploader that has the experiment.
  Duration claim_timeout = std::chrono::seconds(15);
  /// Another pass follows soon, so this one keeps the heartbeat going and never waits for the pace.
  bool is_live = false;
  /// The run is online, so it is live even if it has ended before the first pass.
  bool is_beside_run = false;
  /// For an experiment from a bundle or an archive: its large files, which are not in its folder.
  const PackagedFiles* carried = nullptr;

  /// Told of work that was found, and of work that was done.
  std::function<void(const UploadCounts& found, const UploadCounts& done)> on_progress{};
  /// Told what the user should know before the report.
  std::function<void(const std::string&)> on_notice{};
};

}  // namespace waypost::uploader
