#include "uploader/sync/metadata_sender.hpp"

#include <deque>

#include "uploader/plan/metadata_items.hpp"

namespace waypost::uploader {
namespace {

/// The items of one request. There are several only if they are parameters.
using MetadataBatch = std::span<const MetadataItem>;

Task<> send_metadata_batches(const SyncContext& sync, std::deque<MetadataBatch>& waiting) {
  while (!waiting.empty()) {
    const MetadataBatch batch = waiting.front();
    waiting.pop_front();
    sync.ledger.check_lease();
    std::vector<MetadataItem> redacted;
    for (const MetadataItem& item : batch) redacted.push_back(item.redacted(sync.filter));
    const RequestResult result = co_await sync.destination.send_metadata(redacted);
    if (sync.defer_if_asked(result)) continue;
    if (result.blames_content() && batch.size() > 1) {
      waiting.push_back(batch.first(batch.size() / 2));
      waiting.push_back(batch.subspan(batch.size() / 2));
      continue;
    }
    LedgerValues acknowledged;
    for (const MetadataItem& item : batch) {
      if (result.is_accepted()) {
        acknowledged[item.id()] = item.fingerprint();
      } else {
        sync.record_refusal(
            refusal_key(item), result,
            sync.describe_refusal(item.redacted(sync.filter).description(), result));
      }
    }
    sync.ledger.record(acknowledged);
    sync.report_acknowledged({.details = acknowledged.size()});
  }
}

}  // namespace

Task<> send_metadata(const SyncContext& sync, std::vector<MetadataItem> items) {
  std::erase_if(items, [&](const MetadataItem& item) {
    const std::string key = refusal_key(item);
    return sync.refusals.contains(key) || is_refused(key, sync.state());
  });
  // A list of tags that has become empty needs no request, and only the ledger must hear of it.
  std::erase_if(items, [&](const MetadataItem& item) {
    const bool is_of_tags =
        item.kind == MetadataItem::Kind::tags ||
        (item.kind == MetadataItem::Kind::topic && item.name == removed_tags_topic);
    if (!is_of_tags || !item.value.empty()) return false;
    sync.ledger.record({{item.id(), item.fingerprint()}});
    sync.report_acknowledged({.details = 1});
    return true;
  });
  std::deque<MetadataBatch> waiting;
  for (const MetadataItem& item : items) {
    const bool joins = item.kind == MetadataItem::Kind::parameter && !waiting.empty() &&
                       waiting.back().back().kind == item.kind &&
                       waiting.back().size() < sync.server.limits.batch_parameters;
    if (joins) {
      waiting.back() = {waiting.back().data(), waiting.back().size() + 1};
    } else {
      waiting.emplace_back(&item, 1);
    }
  }
  const Task<> workers = run_workers([&] { return send_metadata_batches(sync, waiting); });
  co_await workers;
}

Task<> send_due_metadata(const SyncContext& sync) {
  std::vector<MetadataItem> due = due_metadata(sync.experiment, sync.state(), sync.server);
  if (is_outdated(sync.experiment, sync.state())) {
    const std::vector<std::optional<bool>> found = co_await sync.destination.find_metadata(due);
    LedgerValues on_server;
    for (std::size_t index = 0; index < due.size(); ++index) {
      const MetadataItem& item = due[index];
      if (found[index] != true) continue;
      on_server[item.id()] =
          item.kind == MetadataItem::Kind::tags ? item.fingerprint() : "another copy's";
    }
    sync.ledger.record(on_server);
    due = due_metadata(sync.experiment, sync.state(), sync.server);
  }
  co_await send_metadata(sync, std::move(due));
}

}  // namespace waypost::uploader
