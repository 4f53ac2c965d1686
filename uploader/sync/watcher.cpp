#include "uploader/sync/watcher.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

constexpr Duration watch_interval = 2s;
constexpr Duration failure_interval_max = 5min;
constexpr Duration watch_outage_interval_max = 30s;
constexpr Duration watch_patience = 15s;

std::string files_of(const store::Path& folder) {
  std::string files;
  try {
    for (const std::string& name : store::list_folder(folder)) {
      std::error_code gone;
      files += store::concat(name, " ",
                             store::is_journal(name) ? file_size(folder / name, gone) : 0, " ");
    }
  } catch (const Error& error) {
    return error.what();  // The pass reports it.
  }
  return files;
}

}  // namespace

Watcher::Watcher(Client& client, Watched watched, DeliveryOptions options, OnReport on_report)
    : client_(&client),
      watched_(std::move(watched)),
      options_(std::move(options)),
      on_report_(std::move(on_report)),
      patience_(std::min(client.patience(), watch_patience)) {
  // A run that is online has an uploader of its own, and is looked at again later.
  options_.claim_timeout = 0s;
  options_.is_live = true;
  client_->reset(patience_);
}

void Watcher::notify(const std::string& line) const {
  if (options_.on_notice) options_.on_notice(line);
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
    return !present.contains(entry.first) && !entry.second.pass && !entry.second.is_queued;
  });
  for (const std::string& key : keys) {
    Entry& entry = entries_[key];
    if (entry.is_queued || entry.pass) continue;
    const bool is_due = !entry.is_settled && (takes_all || client_->network().now() >= entry.due);
    const bool may_wait = entry.report.is_running && !entry.is_settled;
    if (!is_due && (may_wait || entry.files == files_of(watched_.store->folder_of(key)))) continue;
    entry.is_queued = true;
    queue_.push_back(key);
  }
}

std::size_t Watcher::start_passes() {
  // Live runs have places of their own, or a few large checkpoints would stop their heartbeats.
  std::array<std::size_t, 2> under_way{};
  for (auto& [key, entry] : entries_) {
    if (entry.pass && entry.pass->is_done()) entry.pass.reset();
    if (entry.pass) ++under_way.at(entry.report.is_running ? 1 : 0);
  }
  for (auto key = queue_.begin(); key != queue_.end() && (is_finishing_ || !halt_);) {
    Entry& entry = entries_.at(*key);
    std::size_t& of_its_kind = under_way.at(entry.report.is_running ? 1 : 0);
    if (of_its_kind == connections_max) {
      ++key;
      continue;
    }
    const store::Path folder = watched_.store->folder_of(*key);
    key = queue_.erase(key);
    entry.is_queued = false;
    entry.files = files_of(folder);
    if (!entry.delivery) entry.delivery.emplace(*client_, folder, options_);
    if (is_finishing_) entry.delivery->stop_following();
    entry.pass.emplace(pass_over(entry)).start();
    if (entry.pass->is_done()) entry.pass.reset();
    if (entry.pass) ++of_its_kind;
  }
  return under_way[0] + under_way[1];
}

Task<> Watcher::pass_over(Entry& entry) {
  Report report = co_await entry.delivery->deliver();
  conclude(entry, std::move(report));
  // Later, so that this task is done by then.
  client_->network().after(0s, [wakeup = wakeup_] { wakeup.wake(); });
}

void Watcher::conclude(Entry& entry, Report report) {
  if (report.halt) halt_ = report.halt;
  if (!report.halt && !report.acknowledged.is_empty() && std::exchange(outage_interval_, 0s) > 0s) {
    notify(client_->destination().origin + " is back");
  }
  if (report.is_running && !entry.report.is_running) notify(report.key + ": following it");
  if (report.is_anothers && !entry.report.is_anothers)
    notify(report.key + ": another uploader is sending it, so this one stands by");
  const bool has_new_failure =
      !report.is_anothers && !report.failures.empty() && report.failures != entry.report.failures;
  report.include(entry.report);
  entry.is_settled = report.is_complete() && !report.is_running;
  const bool is_stuck = !report.failures.empty() && !report.is_running && !report.is_anothers;
  entry.interval =
      is_stuck ? std::clamp<Duration>(2 * entry.interval, 10s, failure_interval_max) : 0s;
  if (report.is_anothers) entry.interval = 2 * watch_interval;
  entry.due = client_->network().now() + entry.interval;
  if (!report.is_running && !report.is_anothers) entry.delivery.reset();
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
  if (outage_interval_ == 0s) notify(store::concat(halt_->what(), "; waiting for it"));
  outage_interval_ = std::clamp(2 * outage_interval_, watch_interval, watch_outage_interval_max);
  co_await Sleep(client_->network(), outage_interval_);
  halt_.reset();
  client_->reset(patience_);
}

bool Watcher::has_all_ended() const {
  return !watched_.keys.empty() && entries_.size() == watched_.keys.size() &&
         std::ranges::all_of(entries_, [](const auto& named) {
           const Report& report = named.second.report;
           const bool can_go_on =
               !report.left.is_empty() && (report.failures.empty() || report.is_anothers);
           return !named.second.is_queued && report.has_ended && !report.halt && !can_go_on;
         });
}

Task<> Watcher::run() {
  Network& network = client_->network();
  for (const std::string& key : watched_.keys) {
    if (!watched_.store->has(key)) notify(key + ": waiting for it to start");
  }
  for (Duration next_survey = network.now();;) {
    if (network.now() >= next_survey && !halt_ && !network.is_interrupted()) {
      const Duration began = network.now();
      store::trim_heap();
      queue_due_entries(false);
      start_passes();
      // Reading many experiments takes a while, and a login node is shared.
      next_survey = began + std::clamp<Duration>(5 * (network.now() - began), watch_interval, 20s);
    }
    was_stopped_ = network.is_interrupted();
    if (was_stopped_) halt_.emplace("stopped by a signal", true);
    const bool is_idle = start_passes() == 0;
    if (is_idle && (halt_ ? halt_->is_lasting() : has_all_ended())) co_return;
    if (is_idle && halt_) {
      co_await sit_out_outage();
    } else {
      co_await Sleep(network,
                     std::clamp<Duration>(next_survey - network.now(), 50ms, watch_interval),
                     &wakeup_);
    }
  }
}

Task<bool> Watcher::finish() {
  is_finishing_ = true;
  if (!halt_ || !halt_->is_lasting() || was_stopped_) client_->reset(patience_);
  queue_due_entries(true);
  while (start_passes() > 0) co_await Sleep(client_->network(), watch_interval, &wakeup_);
  co_return entries_.size() >= watched_.keys.size() &&
      std::ranges::all_of(entries_,
                          [](const auto& named) { return named.second.report.is_complete(); });
}

}  // namespace waypost::uploader
