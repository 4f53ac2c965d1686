#include "uploader/pull/pull_staging.hpp"

#include <algorithm>

#include "store/bundle/merging.hpp"
#include "store/format/file_names.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::uploader {

PullStaging::PullStaging(const store::Store& store, const std::string& key, std::string server,
                         store::Json about, UploaderStamp marker)
    : store_(&store),
      server_(std::move(server)),
      about_(std::move(about)),
      marker_(std::move(marker)),
      scratch_(store.root()),
      folder_(scratch_.make(key)),
      start_ms_(time_field(about_, "startTimeMillis", 0)),
      last_seen_ms_(
          std::max({start_ms_, marker_.newest_ms, time_field(about_, "endTimeMillis", 0)})),
      start_{.launch = "pulled-" + store::random_hex(12),
             .project = text_field(about_, "projectName"),
             .workspace = text_field(about_, "workspaceName"),
             .source = store::pulled_source} {
  if (!store.has(key)) return;
  const store::Experiment& ours = resident_.emplace(store.folder_of(key));
  ledger_ = read_ledger(ours, server_);
  for (const store::Attempt& attempt : ours.attempts())
    number_ = std::max(number_, attempt.number + 1);
  // If training has gone on here since, what is here stays the later launch.
  if (last_trained_ms(ours) <= last_seen_ms_)
    start_.after = store::newest_launches(ours.attempts());
}

bool PullStaging::is_running() const { return field_of(about_, "running") == true; }

store::BulkWriter& PullStaging::recorder(int rank) {
  if (const auto found = recorders_.find(rank); found != recorders_.end()) return found->second;
  const std::string attempt = store::new_attempt_id({.number = number_, .rank = rank});
  return recorders_.try_emplace(rank, folder_, attempt, start_, start_ms_).first->second;
}

LedgerState PullStaging::receipt() const {
  const store::Experiment pulled(folder_);
  const auto at_least = [&](const char* id, std::int64_t time_ms) {
    return LedgerValues::value_type(id, std::to_string(std::max(time_ms, ledger_.number(id))));
  };
  LedgerValues items{at_least(item::newest, marker_.newest_ms),
                     at_least(item::as_of, store::now_ms()),
                     at_least(item::foreign_reach,
                              marker_.reach_ms.value_or(std::max(last_seen_ms_, store::now_ms())))};
  if (!resident_)
    items.merge(
        LedgerValues{{item::registration, registered_by_another}, {item::marker, marker_.text}});
  items.merge(Placement{start_.workspace, start_.project}.items());
  for (const MetadataItem& detail : details_of(pulled)) items[detail.id()] = detail.fingerprint();
  const OutgoingFiles files(pulled, {}, {});
  for (const OutgoingFile& file : files.all) items.merge(file.items_when_acknowledged());
  PointSet points;
  for (const auto& [series, pieces] : pulled.history().series) {
    const store::Attempt& attempt = pulled.attempts()[pieces.front().attempt];
    points[series][attempt.id] = attempt.records;
  }
  LedgerState state;
  for (const store::Json& entry : LedgerState::entries_for(items)) state.apply(entry);
  for (const store::Json& entry : LedgerState::entries_for(DeliveryStatus::acknowledged, points))
    state.apply(entry);
  return state;
}

void PullStaging::commit() {
  State state = field_of(about_, "hasCrashed") == true ? State::failed : State::finished;
  if (is_running()) state = State::preempted;
  recorder(0);
  for (auto& [rank, one] : recorders_) {
    one.end(last_seen_ms_, state, is_running() ? "it was still running when it was pulled" : "");
  }
  const store::CreationRecord origin{
      .token = is_from_waypost() ? marker_.token : store::random_hex(32),
      .created_ms = start_ms_,
      .mode = Mode::get,
      .creator = start_};
  store::write_creation_record(folder_, resident_ ? resident_->origin() : origin);
  leave_receipt(folder_, {folder_.filename(), server_, receipt()});
  store::merge_package(store::package_of(folder_), store_->root(), store::PayloadMode::copied);
}

}  // namespace waypost::uploader
