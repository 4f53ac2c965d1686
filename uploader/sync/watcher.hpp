#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/read/store.hpp"
#include "uploader/sync/experiment_sync.hpp"

namespace waypost::uploader {

struct Watched {
  const store::Store* store = nullptr;
  /// Without any, all of the store's, also those that start later.
  std::vector<std::string> keys;
};

/// Keeps Comet up to date with many experiments, through outages.
class Watcher {
 public:
  /// `on_report` is told when an experiment is over and delivered, or has a new failure.
  Watcher(Client& client, Watched watched, DeliveryOptions options, OnReport on_report);

  /// Until the network is interrupted, waiting cannot help, or the named experiments have all ended
  /// and nothing more can be sent of them.
  Task<> run();
  /// One more pass over all that is not settled. Returns whether everything is acknowledged.
  Task<bool> finish();

 private:
  struct Entry {
    std::optional<ExperimentSync> delivery;
    std::optional<Task<>> pass;
    /// What has been achieved since it was last reported.
    Report report;
    /// The names and sizes of its files before the last pass.
    std::string files;
    bool is_queued = false;
    /// Not running and all delivered, so it needs no pass until its files change.
    bool is_settled = false;
    Duration due{0};
    Duration interval{0};
  };

  void queue_due_entries(bool takes_all);
  /// Returns how many passes are under way.
  std::size_t start_passes();
  Task<> pass_over(Entry& entry);
  void conclude(Entry& entry, Report report);
  Task<> sit_out_outage();
  [[nodiscard]] bool has_all_ended() const;
  void notify(const std::string& line) const;

  Client* client_;
  Watched watched_;
  DeliveryOptions options_;
  OnReport on_report_;
  Duration patience_;
  std::map<std::string, Entry> entries_;
  std::deque<std::string> queue_;
  Wakeup wakeup_;
  std::optional<UploadAborted> halt_;
  /// 0 unless the server is away.
  Duration outage_interval_{0};
  bool was_stopped_ = false;
  bool is_finishing_ = false;
};

}  // namespace waypost::uploader
