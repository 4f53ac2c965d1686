#include "uploader/pull/pull_staging.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/bundle/merging.hpp"
#include "store/format/file_names.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/metadata_encoding.hpp"
#include "uploader/destination/placement.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/ledger/receipt.hpp"
#include "uploader/plan/outgoing_files.hpp"
#include "uploader/plan/run_state.hpp"

namespace waypost::uploader {

PullStaging::PullStaging(const store::Store& store, const std::string& key, std::string server,
                         Json about, UploaderStamp stamp)
    : store_(&store),
      server_(std::move(server)),
      about_(std::move(about)),
      stamp_(std::move(stamp)),
      scratch_(store.root()),
      folder_(scratch_.make(key)),
      start_ms_(time_field(about_, "startTimeMillis", 0)),
      last_seen_ms_(
          std::max({start_ms_, stamp_.last_trained_ms, time_field(about_, "endTimeMillis", 0)})),
      start_{.launch = "pulled-" + store::random_hex(12),
             .project = text_field(about_, "projectName"),
             .workspace = text_field(about_, "workspaceName"),
             .source = store::pulled_source} {
  if (!store.has(key)) return;
  const store::Experiment& ours = existing_.emplace(store.folder_of(key));
  ledger_ = read_ledger(ours, server_);
  for (const store::Attempt& attempt : ours.attempts())
    number_ = std::max(number_, attempt.number + 1);
  // If training has gone on here since, what is here stays the later launch.
  if (last_trained_ms(ours) <= last_seen_ms_)
    start_.after = store::newest_launches(ours.attempts());
}

bool PullStaging::is_running() const { return field_of(about_, "running") == true; }

store::BulkWriter& PullStaging::writer(int rank) {
  if (const auto found = writers_.find(rank); found != writers_.end()) return found->second;
  const std::string attempt = store::new_attempt_id({.number = number_, .rank = rank});
  return writers_.try_emplace(rank, folder_, attempt, start_, start_ms_).first->second;
}

LedgerState PullStaging::receipt() const {
  const store::Experiment pulled(folder_);
  LedgerValues values{
      ledger_.at_least(ledger_key::last_trained_at, stamp_.last_trained_ms),
      ledger_.at_least(ledger_key::generation, store::now_ms()),
      ledger_.at_least(ledger_key::peer_watermark,
                       stamp_.watermark_ms.value_or(std::max(last_seen_ms_, store::now_ms())))};
  if (!existing_)
    values.merge(LedgerValues{{ledger_key::registration, registered_by_another},
                              {ledger_key::own_stamp, stamp_.text}});
  values.merge(Placement{start_.workspace, start_.project}.ledger_values());
  for (const MetadataItem& item : comet_metadata_items(pulled))
    values[item.id()] = item.fingerprint();
  const OutgoingFiles files(pulled, {}, {});
  for (const OutgoingFile& file : files.all) values.merge(values_when_acknowledged(file));
  PointSet points;
  for (const auto& [series, chunks] : pulled.history().series) {
    const store::Attempt& attempt = pulled.attempts()[chunks.front().attempt];
    points[series][attempt.id] = attempt.records;
  }
  LedgerState state;
  for (const Json& entry : LedgerState::entries_for(values)) state.apply(entry);
  for (const Json& entry : LedgerState::entries_for(DeliveryStatus::acknowledged, points))
    state.apply(entry);
  return state;
}

void PullStaging::commit() {
  State state = field_of(about_, "hasCrashed") == true ? State::failed : State::finished;
  std::string error;
  if (is_running()) {
    state = State::preempted;
    error = "it was still running when it was pulled";
  } else if (state == State::finished && field_of(about_, state_name) == "unknown") {
    state = State::unknown;
    error = "its training may have been cut short before it was uploaded";
  }
  writer(0);
  for (auto& [rank, one] : writers_) one.end(last_seen_ms_, state, error);
  const store::CreationRecord creation{
      .token = is_from_waypost() ? stamp_.token : store::random_hex(32),
      .created_ms = start_ms_,
      .mode = Mode::get,
      .creator = start_};
  store::write_creation_record(folder_, existing_ ? existing_->creation() : creation);
  leave_receipt(folder_, {folder_.filename(), server_, receipt()});
  store::merge_package(store::package_of(folder_), store_->root(), store::PayloadMode::copied);
}

}  // namespace waypost::uploader
