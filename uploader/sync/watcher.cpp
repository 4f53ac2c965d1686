#include "uploader/sync/watcher.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "store/base/change_stamp.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

constexpr Duration watch_interval = 2s;
constexpr Duration failure_interval_max = 5min;
constexpr Duration watch_outage_interval_max = 30s;
constexpr Duration watch_retry_timeout = 15s;

std::uint64_t records_stamp_of(const Path& folder) {
  return store::change_stamp_of(folder, store::Ledgers::left_out);
}

}  // namespace

Watcher::Watcher(Client& client, const TrackingServer& server, Watched watched,
                 DeliveryOptions options, OnReport on_report)
    : client_(&client),
      server_(&server),
      watched_(std::move(watched)),
      options_(std::move(options)),
      on_report_(std::move(on_report)),
      retry_timeout_(std::min(client.retry_timeout(), watch_retry_timeout)) {
  // A run that is online has an uploader of its own, and is looked at again later.
  options_.lease_timeout = 0s;
  options_.is_live = true;
  client_->reset(retry_timeout_);
}

void Watcher::queue_due_entries(bool takes_all) {
  std::vector<std::string> keys = watched_.keys;
  try {
    std::erase_if(keys, [&](const std::string& key) { return !watched_.store->has(key); });
    if (watched_.keys.empty()) keys = watched_.store->keys();
  } catch (const Error&) {
    return;  // A network filesystem may be away for a while too.
  }
  const std::set<std::string> present(keys.begin(), keys.end());
  std::erase_if(entries_, [&](const auto& entry) {
    return !present.contains(entry.first) && !entry.second.task && !entry.second.is_queued;
  });
  for (const std::string& key : keys) {
    Entry& entry = entries_[key];
    if (entry.is_queued || entry.task) continue;
    const bool is_due = !entry.is_settled && (takes_all || client_->network().now() >= entry.due);
    const bool may_wait = entry.report.is_running && !entry.is_settled;
    if (!is_due && (may_wait || entry.stamp == records_stamp_of(watched_.store->folder_of(key))))
      continue;
    entry.is_queued = true;
    queue_.push_back(key);
  }
}

std::size_t Watcher::start_passes() {
  // Live runs have slots of their own, or a few large checkpoints would stop their heartbeats.
  std::array<std::size_t, 2> under_way{};
  for (auto& [key, entry] : entries_) {
    if (entry.task && entry.task->is_done()) entry.task.reset();
    if (entry.task) ++under_way.at(entry.report.is_running ? 1 : 0);
  }
  for (auto key = queue_.begin(); key != queue_.end() && (is_finishing_ || !aborted_);) {
    Entry& entry = entries_.at(*key);
    std::size_t& of_its_kind = under_way.at(entry.report.is_running ? 1 : 0);
    if (of_its_kind == connections_max) {
      ++key;
      continue;
    }
    const Path folder = watched_.store->folder_of(*key);
    key = queue_.erase(key);
    entry.is_queued = false;
    entry.stamp = records_stamp_of(folder);
    if (!entry.sync) entry.sync.emplace(*client_, *server_, folder, options_);
    if (is_finishing_) entry.sync->stop_following();
    entry.task.emplace(make_pass(entry)).start();
    if (entry.task->is_done()) entry.task.reset();
    if (entry.task) ++of_its_kind;
  }
  return under_way[0] + under_way[1];
}

Task<> Watcher::make_pass(Entry& entry) {
  Report report = co_await entry.sync->deliver();
  conclude(entry, std::move(report));
  // The wakeup comes later, so that this task is done by then.
  client_->network().after(0s, [wakeup = wakeup_] { wakeup.wake(); });
}

void Watcher::conclude(Entry& entry, Report report) {
  if (report.aborted) aborted_ = report.aborted;
  if (!report.aborted && !report.acknowledged.is_empty() &&
      std::exchange(outage_interval_, 0s) > 0s) {
    options_.on_notice(server_->origin + " is back");
  }
  if (report.is_running && !entry.report.is_running)
    options_.on_notice(report.label + ": following it");
  if (report.has_other_uploader && !entry.report.has_other_uploader)
    options_.on_notice(report.label + ": another uploader is sending it, so this one stands by");
  const bool has_new_failure = !report.has_other_uploader && !report.failures.empty() &&
                               report.failures != entry.report.failures;
  report.include(entry.report);
  entry.is_settled = report.is_complete() && !report.is_running;
  const bool is_stuck =
      !report.failures.empty() && !report.is_running && !report.has_other_uploader;
  entry.interval =
      is_stuck ? std::clamp<Duration>(2 * entry.interval, 10s, failure_interval_max) : 0s;
  if (report.has_other_uploader) entry.interval = 2 * watch_interval;
  entry.due = client_->network().now() + entry.interval;
  if (!report.is_running && !report.has_other_uploader) entry.sync.reset();
  const bool has_news =
      has_new_failure ||
      (entry.is_settled && (!report.acknowledged.is_empty() || !watched_.keys.empty()));
  if (has_news || (is_finishing_ && !entry.is_settled)) {
    on_report_(report);
    report.acknowledged = {};
    report.notes.clear();
  }
  entry.report = std::move(report);
}

Task<> Watcher::sit_out_outage() {
  if (outage_interval_ == 0s) options_.on_notice(concat(aborted_->what(), "; waiting for it"));
  outage_interval_ = std::clamp(2 * outage_interval_, watch_interval, watch_outage_interval_max);
  co_await Sleep(client_->network(), outage_interval_);
  aborted_.reset();
  client_->reset(retry_timeout_);
}

bool Watcher::has_all_ended() const {
  return !watched_.keys.empty() && entries_.size() == watched_.keys.size() &&
         std::ranges::all_of(entries_, [](const auto& named) {
           const Report& report = named.second.report;
           const bool can_go_on =
               !report.left.is_empty() && (report.failures.empty() || report.has_other_uploader);
           return !named.second.is_queued && report.has_ended && !report.aborted && !can_go_on;
         });
}

Task<> Watcher::run() {
  Network& network = client_->network();
  for (const std::string& key : watched_.keys) {
    if (!watched_.store->has(key)) options_.on_notice(key + ": waiting for it to start");
  }
  for (Duration next_scan = network.now();;) {
    if (network.now() >= next_scan && !aborted_ && !network.is_interrupted()) {
      const Duration began = network.now();
      store::trim_heap();
      queue_due_entries(false);
      start_passes();
      // Reading many experiments takes a while, and a login node is shared.
      next_scan = began + std::clamp<Duration>(5 * (network.now() - began), watch_interval, 20s);
    }
    was_stopped_ = network.is_interrupted();
    if (was_stopped_) aborted_.emplace("stopped by a signal", true);
    const bool is_idle = start_passes() == 0;
    if (is_idle && (aborted_ ? aborted_->is_permanent() : has_all_ended())) co_return;
    if (is_idle && aborted_) {
      co_await sit_out_outage();
    } else {
      co_await Sleep(network, std::clamp<Duration>(next_scan - network.now(), 50ms, watch_interval),
                     &wakeup_);
    }
  }
}

Task<bool> Watcher::finish() {
  is_finishing_ = true;
  if (!aborted_ || !aborted_->is_permanent() || was_stopped_) client_->reset(retry_timeout_);
  queue_due_entries(true);
  while (start_passes() > 0) co_await Sleep(client_->network(), watch_interval, &wakeup_);
  co_return entries_.size() >= watched_.keys.size() &&
      std::ranges::all_of(entries_,
                          [](const auto& named) { return named.second.report.is_complete(); });
}

}  // namespace waypost::uploader
