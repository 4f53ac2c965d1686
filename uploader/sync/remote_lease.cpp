#include "uploader/sync/remote_lease.hpp"

#include <algorithm>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/sync/metadata_sender.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

constexpr Duration lease_renewal_interval = 10s;
/// A marker that does not change for this long is that of an uploader that has died.
constexpr Duration lease_duration = 30s;
constexpr Duration lease_poll_interval = 2s;
/// A marker normally arrives within this time after its writer has found the lease vacant.
constexpr Duration marker_delay_max = 2s;

/// What Comet showed last, and may go on showing for a moment after it is replaced.
constexpr const char* earlier_marker_item = "earlier marker";

LedgerValues::value_type at_least(const SyncContext& pass, const char* id, std::int64_t time_ms) {
  return {id, std::to_string(std::max(time_ms, pass.state().number(id)))};
}

Task<UploaderStamp> read_marker(const SyncContext& pass) {
  const std::optional<Listing> others =
      co_await read_values(pass.client, pass.protocol, "log-other");
  co_return UploaderStamp::among(others);
}

bool is_known_marker(const SyncContext& pass, const UploaderStamp& marker) {
  return !marker.text.empty() && (marker.text == pass.state().item(item::marker) ||
                                  marker.text == pass.state().item(item::absorbed_marker));
}

/// An experiment that was created separately under the same key, such as an evaluator's in another
/// store, has other records. Its uploader sends none of ours, so neither waits for the other.
bool is_of_a_copy(const SyncContext& pass, const UploaderStamp& marker) {
  return marker.token == pass.experiment.origin().token;
}

void note_reach(const SyncContext& pass, const UploaderStamp& marker) {
  const std::int64_t reach_ms =
      marker.reach_ms.value_or(std::max(marker.newest_ms, reach_of_unknown_sender()));
  pass.ledger.record({{earlier_marker_item, marker.text},
                      at_least(pass, item::newest, marker.newest_ms),
                      at_least(pass, item::foreign_reach, reach_ms)});
}

void acknowledge_delivered(const SyncContext& pass, const UploaderStamp& marker) {
  if (marker.delivered.empty()) return;
  const PendingPoints backlog = pass.backlog();
  for (PointSet points : {backlog.early, backlog.late}) {
    for (auto& [series, attempts] : points) {
      for (auto& [attempt, records] : attempts) {
        const std::uint64_t last =
            marker.delivered.contains(attempt) ? marker.delivered.at(attempt) : 0;
        if (last < records.last()) records.remove({last + 1, records.last()});
      }
    }
    pass.ledger.record(DeliveryStatus::acknowledged, points);
  }
}

}  // namespace

Task<UploaderStamp> Lease::await_vacancy(const SyncContext& pass, bool waits) {
  is_following_ = false;
  for (bool is_first_look = true;; is_first_look = false) {
    UploaderStamp marker = co_await read_marker(pass);
    // Clocks differ, so the marker's own time only spares the wait for one that is long abandoned.
    if (!marker.is_following() || !is_of_a_copy(pass, marker) || is_known_marker(pass, marker) ||
        marker.writer == own_.writer || store::age_of(marker.time_ms) > store::silence_until_dead) {
      co_return marker;
    }
    const bool is_renewed = std::exchange(awaited_, marker.text) != marker.text;
    if (is_renewed) awaited_since_ = pass.network().now();
    if (pass.network().now() - awaited_since_ >= lease_duration) co_return marker;
    if (!waits || (is_renewed && !is_first_look)) throw LeaseHeld();
    co_await Sleep(pass.network(), lease_poll_interval);
    pass.client.throw_if_halted();
  }
}

void Lease::note_marker(const SyncContext& pass, const UploaderStamp& marker, bool has_just_begun) {
  if (is_known_marker(pass, marker)) {
    pass.ledger.record({{earlier_marker_item, marker.text}});
    return;
  }
  note_reach(pass, marker);
  LedgerValues items;
  if (has_just_begun || store::age_of(marker.time_ms) < 1h) items[item::foreign_is_fresh] = "yes";
  for (const auto& [id, value] : pass.state().items()) {
    if (id.starts_with(item::detail_prefix)) items[id] = "";
  }
  pass.ledger.record(items);
  acknowledge_delivered(pass, marker);
}

Task<> Lease::take(const SyncContext& pass, bool follows) {
  note_newest(pass);
  const LedgerState& state = pass.state();
  own_.token = pass.experiment.origin().token;
  own_.newest_ms = state.number(item::newest);
  own_.reach_ms = std::max(state.number(item::reach), state.number(item::foreign_reach));
  if (follows) own_.reach_ms.reset();
  own_.time_ms = store::now_ms();
  ++own_.serial;
  const std::string text = own_.encode();
  // If this is killed before the request, Comet still has the last marker, which is no stranger's.
  pass.ledger.record(
      {{item::absorbed_marker, state.item(earlier_marker_item)},
       {item::marker, text},
       at_least(pass, item::as_of, std::max(own_.time_ms, state.number(item::as_of) + 1))});
  pass.ledger.sync();
  renewed_at_ = pass.network().now();
  const HttpRequest request = pass.protocol.other(marker_name, text);
  const RequestResult answer = co_await send_errand(pass, request);
  if (!answer.is_accepted()) {
    throw Error(ErrorKind::io,
                store::concat("Comet did not take the value ", marker_name, " (", answer.reason,
                              "), without which another copy's upload would double this one's"));
  }
  is_following_ = follows;
}

Task<> Lease::begin_following(const SyncContext& pass, Duration looked_at, bool is_new) {
  co_await take(pass, true);
  // Only a watcher always waits, since a run's own uploader would hold up the run's end.
  const bool waits = !is_new && !pass.options.is_beside_run;
  // An uploader that registers an experiment does not wait, and its first marker may have been on
  // its way when there was none to see.
  const bool may_have_met_creator = waits && pass.state().item(earlier_marker_item).empty();
  if (may_have_met_creator || pass.network().now() - looked_at > marker_delay_max) {
    // This marker may have replaced that of an uploader which has begun to send.
    pass.ledger.record({at_least(pass, item::foreign_reach, reach_of_unknown_sender())});
    co_await Sleep(pass.network(), marker_delay_max + pass.options.settle_timeout);
  } else if (waits) {
    co_await Sleep(pass.network(), marker_delay_max);
  }
}

Task<std::optional<UploaderStamp>> Lease::read_rival(const SyncContext& pass) const {
  UploaderStamp marker = co_await read_marker(pass);
  if (marker.text.empty() || marker.text == pass.state().item(earlier_marker_item))
    co_return std::nullopt;
  if (marker.writer == own_.writer) {
    pass.ledger.record({{earlier_marker_item, marker.text}});
    co_return std::nullopt;
  }
  if (is_of_a_copy(pass, marker)) co_return marker;
  note_reach(pass, marker);
  co_return std::nullopt;
}

Task<bool> Lease::has_been_overtaken(const SyncContext& pass) {
  const std::optional<UploaderStamp> rival = co_await read_rival(pass);
  if (!rival) co_return false;
  if (rival->is_following()) {
    is_following_ = false;
    throw LeaseHeld();
  }
  note_marker(pass, *rival, true);
  co_return true;
}

Task<> Lease::keep(const SyncContext& pass) {
  const std::optional<UploaderStamp> rival = co_await read_rival(pass);
  if (rival && rival->is_following()) {
    pass.report.is_anothers = true;
    pass.ledger.give_up_claim();
  }
  if (!rival && is_following_) co_await take(pass, true);
}

Task<> Lease::release(const SyncContext& pass) {
  if (!is_following_) co_return;
  // What another ledger has sent meanwhile is noted before its marker is replaced.
  co_await has_been_overtaken(pass);
  co_await take(pass, false);
}

void Lease::note_all_delivered(const store::Experiment& experiment) {
  for (const store::Attempt& attempt : experiment.attempts()) {
    if (attempt.records.count() == attempt.records.last())
      own_.delivered[attempt.id] = attempt.records.last();
  }
}

bool Lease::needs_renewal(Duration now) const {
  return is_following_ && now - renewed_at_ >= lease_renewal_interval;
}

void note_newest(const SyncContext& pass) {
  pass.ledger.record({at_least(pass, item::newest, last_trained_ms(pass.experiment)),
                      at_least(pass, item::reach, pass.experiment.last_seen_ms())});
}

}  // namespace waypost::uploader
