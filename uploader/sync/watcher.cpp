#include "uploader/sync/watcher.hpp"

#include <algorithm>

#include "store/base/process.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

constexpr Duration watch_interval = 2s;
constexpr Duration failure_interval_max = 5min;
constexpr Duration watch_outage_interval_max = 30s;
constexpr Duration watch_retry_timeout = 15s;

}  // namespace

Watcher::Watcher(Client& client, const TrackingServer& server, Watched watched,
                 DeliveryOptions options, OnReport on_report)
    : client_(&client),
      server_(&server),
      watched_(std::move(watched)),
      options_(std::move(options)),
      on_report_(std::move(on_report)),
      retry_timeout_(std::min(client.retry_timeout(), watch_retry_timeout)),
      scan_interval_(watch_interval),
      monitor_(*watched_.store, {.keys = watched_.keys, .ledgers = store::Ledgers::left_out}) {
  // A run that is online has an uploader of its own, and is looked at again later.
  options_.lease_timeout = 0s;
  options_.is_live = true;
  client_->reset(retry_timeout_);
}

void Watcher::queue_due_entries(bool takes_all) {
  const Duration now = client_->network().now();
  try {
    for (const std::string& key : takes_all ? monitor_.poll_all(now) : monitor_.poll(now))
      entries_[key].has_changed = true;
  } catch (const Error&) {
    return;  // A network filesystem may be away for a while too.
  }
  std::erase_if(entries_, [&](const auto& entry) {
    return !monitor_.has(entry.first) && !entry.second.task && !entry.second.is_queued;
  });
  for (auto& [key, entry] : entries_) {
    if (entry.is_queued || entry.task) continue;
    const bool is_due = !entry.is_settled && (takes_all || now >= entry.due);
    const bool may_wait = entry.report.is_running && !entry.is_settled;
    if (!is_due && (may_wait || !entry.has_changed)) continue;
    entry.is_queued = true;
    lanes_.at(entry.report.is_running ? 1 : 0).queued.push_back(key);
  }
}

bool Watcher::reap_pass(const std::string& key) {
  Entry& entry = entries_.at(key);
  if (!entry.task->is_done()) return false;
  entry.task.reset();
  if (entry.is_settled && !entry.has_changed && watched_.keys.empty()) entries_.erase(key);
  return true;
}

void Watcher::start_passes_in(Lane& lane) {
  std::erase_if(lane.under_way, [&](const std::string& key) { return reap_pass(key); });
  while (!lane.queued.empty() && lane.under_way.size() < connections_max &&
         (is_finishing_ || !aborted_)) {
    const std::string key = std::move(lane.queued.front());
    lane.queued.pop_front();
    Entry& entry = entries_.at(key);
    entry.is_queued = entry.has_changed = false;
    if (!entry.sync)
      entry.sync.emplace(*client_, *server_, watched_.store->folder_of(key), options_);
    if (is_finishing_) entry.sync->stop_following();
    entry.task.emplace(make_pass(entry)).start();
    if (!reap_pass(key)) lane.under_way.push_back(key);
  }
}

std::size_t Watcher::start_passes() {
  for (Lane& lane : lanes_) start_passes_in(lane);
  return lanes_[0].under_way.size() + lanes_[1].under_way.size();
}

Task<> Watcher::make_pass(Entry& entry) {
  Report report = co_await entry.sync->deliver();
  scan_interval_ = std::min(scan_interval_, entry.sync->pause_max());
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
      next_scan = began + std::clamp<Duration>(5 * (network.now() - began), scan_interval_, 20s);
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
