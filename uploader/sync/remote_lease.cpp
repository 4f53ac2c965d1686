#include "uploader/sync/remote_lease.hpp"

#include "store/base/clock.hpp"
#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

constexpr Duration lease_renewal_interval = 10s;
/// A stamp that does not change for this long belongs to an uploader that has died.
constexpr Duration lease_duration = 30s;
constexpr Duration lease_poll_interval = 2s;
/// A stamp normally arrives within this time after its writer has found the lease vacant.
constexpr Duration stamp_delay_max = 2s;

}  // namespace

Task<UploaderStamp> RemoteLease::read_stamp(const SyncContext& sync) {
  own_.token = sync.experiment.creation().token;
  const std::string text = co_await sync.destination.read_other(stamp_name);
  co_return parse_stamp(text);
}

Task<UploaderStamp> RemoteLease::await_vacancy(const SyncContext& sync, Wait wait) {
  is_following_ = false;
  for (bool is_first_poll = true;; is_first_poll = false) {
    UploaderStamp stamp = co_await read_stamp(sync);
    if (!is_claimed_by_peer(stamp, own_, sync.state(), store::now_ms())) co_return stamp;
    const bool is_renewed = std::exchange(awaited_, stamp.text) != stamp.text;
    if (is_renewed) awaited_since_ = sync.network().now();
    if (sync.network().now() - awaited_since_ >= lease_duration) co_return stamp;
    // A renewal during the wait proves that the holder is alive.
    if (wait == Wait::across_calls || (is_renewed && !is_first_poll)) throw RemoteLeaseHeld();
    co_await Sleep(sync.network(), lease_poll_interval);
    sync.client.throw_if_aborted();
  }
}

void RemoteLease::account_for(const SyncContext& sync, const UploaderStamp& stamp, StampAge age) {
  sync.ledger.record(changes_after_seeing(stamp, age, sync.state(), store::now_ms()));
  if (stamp.delivered.empty() || is_known_stamp(stamp, sync.state())) return;
  const PendingPoints pending = sync.pending_points();
  for (const PointSet* points : {&pending.verifiable, &pending.past_thinning_limit})
    sync.ledger.record(DeliveryStatus::acknowledged, delivered_by(stamp, *points));
}

Task<> RemoteLease::take(const SyncContext& sync, Following following) {
  sync.record_own_watermarks();
  own_.token = sync.experiment.creation().token;
  own_ = next_stamp(own_, following, sync.state(), store::now_ms());
  sync.record_durably(changes_before_stamping(own_, sync.state()));
  const Duration began = sync.network().now();
  const MetadataItem stamp{.name = stamp_name, .value = own_.text};
  RequestResult result = co_await sync.destination.send_metadata(std::span(&stamp, 1));
  // A renewal that must wait holds up no data, since each pass looks out for a successor.
  const bool is_renewal =
      is_following_ && following == Following::yes &&
      parse_stamp(sync.state().value(ledger_key::seen_stamp)).writer == own_.writer;
  if (result.is_deferred() && is_renewal) co_return;
  if (result.is_deferred()) result = co_await sync.send_other(stamp_name, own_.text);
  renewed_at_ = began;
  if (!result.is_accepted()) {
    throw Error(ErrorKind::io,
                sync.describe_refusal(concat("the value ", stamp_name), result) +
                    ", which keeps two copies of a store from sending the same points");
  }
  is_following_ = following == Following::yes;
}

Task<> RemoteLease::begin_following(const SyncContext& sync, Duration vacant_at, Run run) {
  co_await take(sync, Following::yes);
  // Only a watcher always waits, since a run's own uploader would hold up the run's end.
  const bool waits = run == Run::joined && !sync.options.is_beside_run;
  // An uploader that creates a run does not wait, and its first stamp may have been on its way when
  // there was none to see.
  const bool may_have_met_creator = waits && !sync.state().has(ledger_key::seen_stamp);
  if (may_have_met_creator || sync.network().now() - vacant_at > stamp_delay_max) {
    // This stamp may have replaced that of an uploader which has begun to send.
    sync.ledger.record(
        {sync.state().at_least(ledger_key::peer_watermark, unknown_watermark(store::now_ms()))});
    co_await Sleep(sync.network(), stamp_delay_max + sync.options.settle_timeout);
  } else if (waits) {
    co_await Sleep(sync.network(), stamp_delay_max);
  }
}

Task<std::optional<UploaderStamp>> RemoteLease::read_peer_stamp(const SyncContext& sync) {
  UploaderStamp stamp = co_await read_stamp(sync);
  const StampAuthor author = author_of(stamp, own_, sync.state());
  if (author == StampAuthor::peer) co_return stamp;
  if (author == StampAuthor::self) sync.ledger.record({{ledger_key::seen_stamp, stamp.text}});
  if (author == StampAuthor::unrelated)
    sync.ledger.record(watermarks_after_seeing(stamp, sync.state(), store::now_ms()));
  co_return std::nullopt;
}

Task<bool> RemoteLease::peer_has_stamped(const SyncContext& sync) {
  const std::optional<UploaderStamp> peer = co_await read_peer_stamp(sync);
  if (!peer) co_return false;
  if (peer->is_following()) {
    is_following_ = false;
    throw RemoteLeaseHeld();
  }
  account_for(sync, *peer, StampAge::just_appeared);
  co_return true;
}

Task<> RemoteLease::renew(const SyncContext& sync) {
  const std::optional<UploaderStamp> peer = co_await read_peer_stamp(sync);
  if (peer && peer->is_following()) {
    sync.report.has_other_uploader = true;
    sync.ledger.give_up_lease();
  }
  if (!peer && is_following_) co_await take(sync, Following::yes);
}

Task<> RemoteLease::release(const SyncContext& sync) {
  // The stamp says what was delivered, which the next uploader may not find in any ledger.
  const bool is_ledger_shared = !sync.ledger.is_outside_store() && !sync.options.is_store_temporary;
  if (!is_following_ && is_ledger_shared) co_return;
  // What a peer has sent meanwhile must be accounted for before its stamp is replaced.
  co_await peer_has_stamped(sync);
  co_await take(sync, Following::no);
}

void RemoteLease::mark_all_delivered(const store::Experiment& experiment) {
  for (const store::Attempt& attempt : experiment.attempts()) {
    // If this copy lacks some of an attempt's records, it cannot vouch for a range of them.
    if (attempt.records.count() == attempt.records.last())
      own_.delivered[attempt.id] = attempt.records.last();
  }
}

bool RemoteLease::needs_renewal(Duration now) const {
  return is_following_ && now - renewed_at_ >= lease_renewal_interval;
}

}  // namespace waypost::uploader
