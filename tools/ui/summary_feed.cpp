#include "tools/ui/summary_feed.hpp"

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/index/summary_codec.hpp"
#include "tools/query/upload_annotator.hpp"
#include "tools/ui/page.hpp"

namespace waypost::ui {
namespace {

constexpr std::chrono::seconds recheck_interval{10};
/// Listing an experiment through the index is about this many times as fast as reading it.
constexpr std::size_t index_speedup = 10;
constexpr std::size_t few_experiments = 100;

}  // namespace

SummaryFeed::SummaryFeed(const store::Store& store)
    : store_(&store),
      monitor_(store, {.extra_stamp_of = [this](const std::string& key) REQUIRES(mutex_) {
                 return annotator_.stamp_of(key);
               }}) {}

void SummaryFeed::recheck_surroundings() {
  const query::Server server = query::Server::configured();
  annotator_ = query::upload_annotator(server);
  if (std::exchange(server_stamp_, server.stamp()) != server.stamp()) are_all_stale_ = true;
  if (doubtful_.empty()) return;
  const auto next = doubtful_.upper_bound(last_retried_);
  last_retried_ = next == doubtful_.end() ? *doubtful_.begin() : *next;
  stale_.insert(last_retried_);
}

void SummaryFeed::add(const store::Summary& summary, std::uint64_t generation,
                      std::string& changed) {
  const std::string& key = summary.key;
  if (std::ranges::count(summary.attempts, State::running, &store::AttemptSummary::state) > 0) {
    running_.try_emplace(key);
  } else {
    running_.erase(key);
  }
  if (!summary.problems.empty() ||
      query::upload_status_of(summary).stage == query::UploadStatus::Stage::unknown) {
    doubtful_.insert(key);
  }
  Known& known = known_[key];
  const std::uint64_t checksum = store::checksum(store::encode_summary(summary));
  if (std::exchange(known.checksum, checksum) != checksum) known.changed_in = generation_;
  known.seen_in = generation_;
  if (known.changed_in <= generation) return;
  Json json = summary_for_page(summary);
  json["revision"] = known.changed_in;
  changed.append(changed.empty() ? "" : ",").append(store::dump(json));
}

void SummaryFeed::forget(const std::string& key) {
  known_.erase(key);
  running_.erase(key);
}

void SummaryFeed::read_all(std::uint64_t generation, std::string& changed) {
  doubtful_.clear();
  failures_.clear();
  const auto use = [&](const store::Summary& summary)
                       REQUIRES(mutex_) { add(summary, generation, changed); };
  for (const std::string& failure : store::for_each_summary(*store_, use, annotator_)) {
    const std::string key = failure.substr(0, failure.find(':'));
    failures_[key] = failure;
    doubtful_.insert(key);
  }
  for (auto next = known_.begin(); next != known_.end();) {
    const auto& [key, known] = *next++;
    if (known.seen_in != generation_) forget(std::string(key));
  }
}

void SummaryFeed::read_one(const std::string& key, std::uint64_t generation, std::string& changed) {
  const Path folder = store_->folder_of(key);
  doubtful_.erase(key);
  failures_.erase(key);
  try {
    std::optional<store::Experiment> experiment;
    if (running_.contains(key)) experiment.swap(running_.at(key));
    store::refresh_or_open(experiment, folder);
    store::Summary summary =
        summarize(*experiment, store::Metadata(experiment->history()), store::ScanDepth::chunks);
    annotator_.annotate(*experiment, summary);
    experiment->segments().close_files();
    add(summary, generation, changed);
    if (running_.contains(key)) running_.at(key) = std::move(experiment);
  } catch (const std::exception& error) {
    if (store::lacks_descriptors(error)) throw;
    forget(key);
    if (std::error_code unknown; !exists(folder, unknown) && !unknown) return;
    failures_[key] = concat(key, ": ", error.what());
    doubtful_.insert(key);
  }
}

std::string SummaryFeed::changes_since(std::uint64_t generation) {
  const store::MutexLock lock(mutex_);
  ++generation_;
  const auto now =
      std::chrono::duration_cast<Time>(std::chrono::steady_clock::now().time_since_epoch());
  if (generation == 0 || now >= next_recheck_) {
    recheck_surroundings();
    next_recheck_ = now + recheck_interval;
  }
  for (std::string& key : monitor_.poll(now)) stale_.insert(std::move(key));
  // Summaries are not kept, so those that only another page has been sent are read again.
  for (const auto& [key, known] : known_) {
    if (known.changed_in > generation) stale_.insert(key);
  }
  are_all_stale_ |= generation == 0 || stale_.size() > few_experiments + running_.size() +
                                                           (known_.size() / index_speedup);
  std::string changed;
  if (are_all_stale_) {
    read_all(generation, changed);
  } else {
    for (const auto& [key, experiment] : running_) stale_.insert(key);
    for (const std::string& key : stale_) read_one(key, generation, changed);
  }
  const bool has_read_any = std::exchange(are_all_stale_, false) || !stale_.empty();
  stale_.clear();
  if (has_read_any) store::trim_heap();
  Json failures = Json::array();
  for (const auto& [key, failure] : failures_) failures.push_back(failure);
  return concat(R"({"generation":)", generation_, R"(,"count":)", known_.size(), R"(,"failures":)",
                store::dump(failures), R"(,"changed":[)", changed, "]}");
}

}  // namespace waypost::ui
