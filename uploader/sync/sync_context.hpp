#pragma once

#include <map>
#include <string>

#include "store/outbound/outbound_filter.hpp"
#include "store/read/experiment.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/net/client.hpp"
#include "uploader/plan/options.hpp"
#include "uploader/plan/pending_points.hpp"
#include "uploader/plan/report.hpp"

namespace waypost::uploader {

/// What the stages of one pass over one experiment share. The ledger is claimed.
struct SyncContext {
  [[nodiscard]] const LedgerState& state() const { return ledger.state(); }
  [[nodiscard]] Network& network() const { return client.network(); }
  [[nodiscard]] const ServerLimits& quotas() const { return client.destination().quotas; }
  [[nodiscard]] PendingPoints backlog() const {
    return {experiment, state(), quotas().points_kept, options.thins};
  }

  [[nodiscard]] bool has_fresh_rival() const {
    return !state().item(item::foreign_is_fresh).empty();
  }
  [[nodiscard]] Duration patience_with_others() const {
    return has_fresh_rival() ? options.settle_timeout : Duration(0);
  }

  void note_progress(const UploadCounts& done) const {
    if (options.on_progress) options.on_progress({}, done);
  }
  void note_acknowledged(const UploadCounts& amount) const {
    report.acknowledged += amount;
    note_progress(amount);
  }
  void note_refusal(const std::string& id, std::string reason) const {
    report.add_failure(reason);
    refusals[id] = std::move(reason);
  }
  /// In the ledger, because nobody reads the report of an uploader whose run was killed.
  void count_repeats(const char* id, std::uint64_t more) const {
    if (more == 0) return;
    ledger.record({{id, std::to_string(static_cast<std::uint64_t>(state().number(id)) + more)}});
  }

  Client& client;
  CometRequests& protocol;
  Ledger& ledger;
  /// Its text reads as the gate has masked it.
  store::Experiment& experiment;
  const store::OutboundFilter& filter;
  Report& report;
  const DeliveryOptions& options;
  /// What an earlier pass could not get through, by id, with the reason. It is left alone for now.
  std::map<std::string, std::string>& refusals;
};

}  // namespace waypost::uploader
