#include "uploader/sync/lease_rules.hpp"

#include <algorithm>

#include "store/base/limits.hpp"

namespace waypost::uploader {

bool is_known_stamp(const UploaderStamp& stamp, const LedgerState& ledger) {
  return !stamp.text.empty() && (stamp.text == ledger.value(ledger_key::own_stamp) ||
                                 stamp.text == ledger.value(ledger_key::merged_stamp));
}

bool is_claimed_by_peer(const UploaderStamp& stamp, const UploaderStamp& own,
                        const LedgerState& ledger, std::int64_t now_ms) {
  // Clocks differ, so the stamp's own time only spares the wait for one that is long abandoned.
  const bool is_abandoned =
      std::chrono::milliseconds(now_ms - stamp.written_ms) > store::silence_until_dead;
  return stamp.is_following() && stamp.token == own.token && stamp.writer != own.writer &&
         !is_known_stamp(stamp, ledger) && !is_abandoned;
}

StampAuthor author_of(const UploaderStamp& stamp, const UploaderStamp& own,
                      const LedgerState& ledger) {
  if (stamp.text.empty() || stamp.text == ledger.value(ledger_key::seen_stamp))
    return StampAuthor::nobody_new;
  if (stamp.writer == own.writer) return StampAuthor::self;
  return stamp.token == own.token ? StampAuthor::peer : StampAuthor::unrelated;
}

LedgerValues watermarks_after_seeing(const UploaderStamp& stamp, const LedgerState& ledger,
                                     std::int64_t now_ms) {
  const std::int64_t unbounded = std::max(stamp.last_trained_ms, unknown_watermark(now_ms));
  return {{ledger_key::seen_stamp, stamp.text},
          ledger.at_least(ledger_key::last_trained_at, stamp.last_trained_ms),
          ledger.at_least(ledger_key::peer_watermark, stamp.watermark_ms.value_or(unbounded))};
}

LedgerValues changes_after_seeing(const UploaderStamp& stamp, StampAge age,
                                  const LedgerState& ledger, std::int64_t now_ms) {
  if (is_known_stamp(stamp, ledger)) return {{ledger_key::seen_stamp, stamp.text}};
  LedgerValues changes = watermarks_after_seeing(stamp, ledger, now_ms);
  constexpr std::int64_t hour_ms = 3'600'000;
  if (age == StampAge::just_appeared || now_ms - stamp.written_ms < hour_ms)
    changes[ledger_key::peer_sent_recently] = "yes";
  for (const auto& [key, value] : ledger.values()) {
    if (key.starts_with(ledger_key::metadata_prefix)) changes[key] = "";
  }
  return changes;
}

PointSet delivered_by(const UploaderStamp& stamp, PointSet points) {
  for (auto& [series, attempts] : points) {
    for (auto& [attempt, records] : attempts) {
      const std::uint64_t last =
          stamp.delivered.contains(attempt) ? stamp.delivered.at(attempt) : 0;
      if (last < records.last()) records.remove({last + 1, records.last()});
    }
  }
  return points;
}

UploaderStamp next_stamp(UploaderStamp own, Following following, const LedgerState& ledger,
                         std::int64_t now_ms) {
  own.last_trained_ms = ledger.last_trained_at();
  // The stamp replaces the peers' stamps, so its watermark must cover what they sent too.
  own.watermark_ms = std::max(ledger.own_watermark(), ledger.peer_watermark());
  if (following == Following::yes) own.watermark_ms.reset();
  own.written_ms = now_ms;
  ++own.serial;
  own.text = format_stamp(own);
  return own;
}

LedgerValues changes_before_stamping(const UploaderStamp& own, const LedgerState& ledger) {
  // If the uploader is killed before its request arrives, the server still has the stamp that was
  // last seen. That one is accounted for, and must not pass for a peer's.
  return {
      {ledger_key::merged_stamp, ledger.value(ledger_key::seen_stamp)},
      {ledger_key::own_stamp, own.text},
      ledger.at_least(ledger_key::generation, std::max(own.written_ms, ledger.generation() + 1))};
}

}  // namespace waypost::uploader
