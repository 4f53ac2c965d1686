// What the stages of one pass over one experiment share. `ExperimentSync` builds a context for each
// pass and hands it to the other files of this folder. The context owns nothing, and its ledger has
// the lease before any stage writes to it.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "store/base/text.hpp"
#include "uploader/destination/destination.hpp"
#include "uploader/ledger/ledger.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/options.hpp"
#include "uploader/plan/pending_output.hpp"
#include "uploader/plan/pending_points.hpp"
#include "uploader/plan/refusals.hpp"

namespace waypost::uploader {

struct SyncContext {
  [[nodiscard]] const LedgerState& state() const { return ledger.state(); }
  [[nodiscard]] Network& network() const { return client.network(); }
  /// Works the pending points out anew, which reads every chunk that is not fully acknowledged.
  [[nodiscard]] PendingPoints pending_points() const {
    return {experiment, state(), server.limits.points_kept, options.thins};
  }
  /// How long to poll for what a peer may have sent. One read is enough unless it sent recently.
  [[nodiscard]] Duration peer_poll_timeout() const {
    return state().peer_sent_recently() ? options.settle_timeout : Duration(0);
  }

  /// Returns a phrase such as "Comet did not take the state (HTTP 400)".
  [[nodiscard]] std::string describe_refusal(const std::string& what,
                                             const RequestResult& result) const {
    return concat(server.name, " did not take ", what, " (", result.reason, ")");
  }
  /// Moves the progress bar for work that needed no sending.
  void report_progress(const UploadCounts& done) const { options.on_progress({}, done); }
  void report_acknowledged(const UploadCounts& counts) const {
    report.acknowledged += counts;
    report_progress(counts);
  }
  void report_refusal(const std::string& id, std::string reason) const {
    report.add_failure(reason);
    refusals[id] = std::move(reason);
  }
  /// Records that the server did not take the thing with this `refusal_key`, as
  /// plan/refusals.hpp describes.
  void record_refusal(const std::string& key, const RequestResult& result,
                      std::string reason) const {
    const bool may_be_final = result.has_reached_limit || result.blames_content();
    const bool is_known = may_be_final && state().has(key) && !refusals.contains(key);
    const bool is_final = is_known || result.has_reached_limit;
    if (may_be_final || state().has(key))
      ledger.record({{key, is_final ? refused_for_good : refused_once}});
    if (!is_known) report.add_failure(reason);
    if (!is_final) refusals[key] = std::move(reason);
  }

  /// Notes that a sender has left work that may be sent after `delay`.
  void defer(Duration delay) const {
    resume_at = std::min(resume_at.value_or(Duration::max()), network().now() + delay);
  }
  /// Does so if the server has asked for a wait, and returns whether it has.
  [[nodiscard]] bool defer_if_asked(const RequestResult& result) const {
    if (result.is_deferred()) defer(result.retry_after.value_or(Duration(0)));
    return result.is_deferred();
  }

  /// Records values that must survive a crash during the request that follows.
  void record_durably(const LedgerValues& values) const {
    ledger.record(values);
    ledger.sync();
  }
  void record_output(DeliveryStatus status, OutputSpan chunks) const {
    ledger.record(status, records_of(chunks));
  }
  /// Records how far this copy reaches, so that an older copy does not undo what this one is about
  /// to send.
  void record_own_watermarks() const {
    ledger.record({state().at_least(ledger_key::last_trained_at, last_trained_ms(experiment)),
                   state().at_least(ledger_key::own_watermark, experiment.last_seen_ms())});
  }
  /// Adds to a count of possible repeats. The count is kept in the ledger, because nobody reads the
  /// report of an uploader whose run was killed.
  void count_repeats(const char* key, std::uint64_t more) const {
    const bool are_points = std::string_view(key) == ledger_key::repeated_points;
    if (more == 0 || (are_points && destination.info().merges_repeats)) return;
    ledger.record({{key, std::to_string(static_cast<std::uint64_t>(state().number(key)) + more)}});
  }

  /// Sends an "other" of the uploader's own, which the ledger does not track.
  Task<RequestResult> send_other(std::string name, Json value) const {
    const MetadataItem item{.name = std::move(name), .value = std::move(value)};
    for (;;) {
      RequestResult result = co_await destination.send_metadata(std::span(&item, 1));
      if (!result.is_deferred()) co_return result;
      co_await Sleep(network(), result.retry_after.value_or(Duration(0)));
    }
  }

  /// The stages use the client only for its clock and to notice an abort.
  Client& client;
  const ServerTraits& server;
  Destination& destination;
  Ledger& ledger;
  /// Its output, errors and text points read as `filter` has masked them.
  store::Experiment& experiment;
  const store::OutboundFilter& filter;
  Report& report;
  const DeliveryOptions& options;
  /// What this or an earlier pass could not get through, by id, with the reason. The senders skip
  /// these until `ExperimentSync` clears the map.
  std::map<std::string, std::string>& refusals;
  /// The earliest time at which work that the senders have deferred may go on.
  mutable std::optional<Duration> resume_at{};
};

}  // namespace waypost::uploader
