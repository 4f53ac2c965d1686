// `upload --watch`: keeps a server up to date with many experiments, through outages. The watcher
// polls a `StoreMonitor` every few seconds, and gives each experiment that is running or has
// changed a pass of its `ExperimentSync`.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/index/store_monitor.hpp"
#include "uploader/sync/experiment_sync.hpp"

namespace waypost::uploader {

struct Watched {
  const store::Store* store = nullptr;
  /// If this is empty, all of the store's experiments are watched, also those that start later.
  std::vector<std::string> keys;
};

class Watcher {
 public:
  /// `on_report` is called when an experiment is over and delivered, or has a new failure. The
  /// client, the server and the store must outlive the watcher.
  Watcher(Client& client, const TrackingServer& server, Watched watched, DeliveryOptions options,
          OnReport on_report);

  /// Runs until the network is interrupted, the upload is aborted for good, or the named
  /// experiments have all ended and nothing more can be sent of them.
  Task<> run();
  /// Makes one more pass over all that is not settled. Returns whether everything is acknowledged.
  Task<bool> finish();

 private:
  struct Entry {
    std::optional<ExperimentSync> sync;
    std::optional<Task<>> task;
    /// What has been achieved since it was last reported.
    Report report;
    /// The experiment's files have changed since the last pass began.
    bool has_changed = false;
    bool is_queued = false;
    /// The run is over and all is delivered, so it needs no pass until its files change.
    bool is_settled = false;
    /// When the next pass is due. The interval grows while the experiment keeps failing.
    Duration due{0};
    Duration interval{0};
  };

  /// The keys that wait for a pass, and those whose pass is under way.
  struct Lane {
    std::deque<std::string> queued;
    std::vector<std::string> under_way;
  };

  void queue_due_entries(bool takes_all);
  void start_passes_in(Lane& lane);
  /// Returns whether the key's pass is over, and then forgets an entry that needs no other.
  bool reap_pass(const std::string& key);
  /// Returns how many passes are under way.
  std::size_t start_passes();
  Task<> make_pass(Entry& entry);
  void conclude(Entry& entry, Report report);
  Task<> sit_out_outage();
  [[nodiscard]] bool has_all_ended() const;

  Client* client_;
  const TrackingServer* server_;
  Watched watched_;
  DeliveryOptions options_;
  OnReport on_report_;
  Duration retry_timeout_;
  /// It shrinks if the server wants frequent heartbeats.
  Duration scan_interval_;
  store::StoreMonitor monitor_;
  /// A settled experiment has an entry only if it was named.
  std::map<std::string, Entry> entries_;
  /// Live runs have the second lane, or a few large checkpoints would stop their heartbeats.
  std::array<Lane, 2> lanes_;
  Wakeup wakeup_;
  std::optional<UploadAborted> aborted_;
  /// The pause between tries during an outage, or 0 if there is none.
  Duration outage_interval_{0};
  bool was_stopped_ = false;
  bool is_finishing_ = false;
};

}  // namespace waypost::uploader
