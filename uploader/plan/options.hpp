// The choices of one upload: what is sent, where to, and how long the uploader waits. Most come
// from the flags of `waypost upload`, in tools/cli/exchange/upload.cpp.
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

/// The large files inside bundles and archives, by content hash.
using PackagedFiles = std::map<std::string, store::FileExtents>;

/// The logged files that earlier passes over a running experiment have dealt with.
struct SettledFiles {
  store::RecordRanges records;
  /// How many of them are images, which a server numbers.
  std::size_t figures = 0;
};

struct DeliveryOptions {
  store::CheckpointChoice checkpoints = store::CheckpointChoice::best_and_last;
  /// Sends the files that hold a secret too.
  bool sends_secrets = false;
  /// Sends no more points of a series than the server keeps. See thinning.hpp.
  bool thins = false;
  /// Compares the server with the store first, and again after sending what was missing.
  bool verifies = false;
  /// Treats the modes `create` and `get` as `get_or_create`.
  bool joins = false;
  /// Selects the experiments that name this project and workspace or none, and sends them there.
  Placement placement{};
  /// Whether `placement` overrides each experiment's own workspace and project. It is set when the
  /// user names the experiments.
  bool moves = false;

  /// How long a batch that got no reply is polled for before it is sent again.
  Duration settle_timeout = std::chrono::seconds(10);
  /// How long to wait for another uploader that holds the ledger's lease and makes no progress.
  Duration lease_timeout = std::chrono::seconds(15);
  /// Another pass follows soon, so this one keeps its leases and never waits for the rate limit.
  bool is_live = false;
  /// An online run started this uploader, so the run counts as live even if it has ended before the
  /// first pass.
  bool is_beside_run = false;
  /// The experiments are copies in `TMPDIR`, so their ledgers will not outlast the upload.
  bool is_store_temporary = false;
  /// For an experiment from a bundle or an archive: its large files, which are not in its folder.
  /// The map must outlive the upload.
  const PackagedFiles* packaged_files = nullptr;
  /// Plans leave these out, so that a pass costs only what is new.
  SettledFiles settled_files{};

  /// Is called with work that was found, and with work that was done.
  std::function<void(const UploadCounts& found, const UploadCounts& done)> on_progress =
      [](const UploadCounts&, const UploadCounts&) {};
  /// Is called with what the user should know before the report.
  std::function<void(const std::string&)> on_notice = [](const std::string&) {};
};

}  // namespace waypost::uploader
