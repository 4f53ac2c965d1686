#include "uploader/sync/output_sender.hpp"

#include <algorithm>

#include "store/base/check.hpp"
#include "store/base/limits.hpp"
#include "uploader/sync/reconcile_output.hpp"

namespace waypost::uploader {
namespace {

using store::OutputEvent;

/// The key in `SyncContext::refusals` that says that no output gets through at all.
constexpr const char* output_refusal = "output";
constexpr std::size_t batch_chunks_max = 500;

/// Returns as many chunks from the front as fit one request. They all have the same context.
OutputSpan next_batch(const SyncContext& sync, OutputSpan due, std::size_t count_max) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < std::min(due.size(), count_max) && bytes < store::mebibyte;
       ++count) {
    if (OutputEvent::decode(due[count].event.body()).context !=
        OutputEvent::decode(due[0].event.body()).context)
      break;
    bytes += sync.experiment.data_of(due[count].event).size();
  }
  return due.first(count);
}

/// When this returns, none of the batch is in doubt.
Task<RequestResult> send_chunks(const SyncContext& sync, OutputSpan batch) {
  std::int64_t offset = std::max(sync.state().number(ledger_key::output_offset),
                                 sync.destination.info().last_output_offset);
  std::vector<OutputLine> lines;
  for (const auto& [event, range] : batch) {
    lines.push_back({sync.experiment.data_of(event), OutputEvent::decode(event.body()).is_stderr,
                     event.time_ms, ++offset});
  }
  sync.ledger.check_lease();
  sync.record_output(DeliveryStatus::in_doubt, batch);
  sync.record_durably({{ledger_key::output_offset, std::to_string(offset)}});
  WAYPOST_CHECK(sync.ledger.is_in_doubt_on_disk(records_of(batch)));
  const std::string context = OutputEvent::decode(batch[0].event.body()).context;
  RequestResult result = co_await sync.destination.send_output(lines, context);
  if (result.is_accepted()) {
    sync.record_output(DeliveryStatus::acknowledged, batch);
    sync.report_acknowledged({.output = batch.size()});
    co_return result;
  }
  if (result.outcome != RequestResult::Outcome::unknown)
    sync.record_output(DeliveryStatus::unsent, batch);
  sync.client.throw_if_aborted();
  co_await reconcile_output_in_doubt(sync);
  co_return result;
}

/// Records the batch as rejected and returns true, unless a smaller batch or a retry may be taken.
bool reject_if_final(const SyncContext& sync, OutputSpan batch, const RequestResult& result) {
  if (!result.has_reached_limit && (!result.blames_content() || batch.size() > 1)) return false;
  sync.record_output(DeliveryStatus::rejected, batch);
  sync.record_refusal(refusal_key(output_series()), result,
                      sync.describe_refusal("console output", result));
  return true;
}

}  // namespace

Task<> send_output(const SyncContext& sync, RateLimiter& limiter) {
  // This allows enough refusals in a row to narrow a batch down to one chunk, twice. Any other
  // failure counts as five.
  constexpr int setbacks_max = 20;
  if (sync.refusals.contains(output_refusal)) co_return;
  co_await reconcile_output_in_doubt(sync);
  OutputCursor cursor(sync.experiment, sync.state(), OutputCursor::Wanted::due);
  OutputChunks window = cursor.next();
  std::size_t chunks_max = batch_chunks_max;
  int setbacks = 0;
  for (OutputSpan due = window; !due.empty() && setbacks < setbacks_max;) {
    const std::uint64_t allowance = limiter.allowance(sync.network().now());
    if (allowance == 0) co_return sync.defer(limiter.wait(sync.network().now()));
    const OutputSpan batch = next_batch(sync, due, std::min<std::uint64_t>(chunks_max, allowance));
    const RequestResult result = co_await send_chunks(sync, batch);
    if (sync.defer_if_asked(result)) co_return;
    if (result.outcome != RequestResult::Outcome::refused)
      limiter.spend(sync.network().now(), batch.size());
    setbacks += result.blames_content() ? 1 : setbacks_max / 4;
    chunks_max = result.blames_content() ? (batch.size() + 1) / 2
                                         : std::min(2 * chunks_max, batch_chunks_max);
    for (; !due.empty() &&
           output_status(due[0], sync.state()).acknowledged.contains(due[0].event.number);
         setbacks = 0) {
      due = due.subspan(1);
    }
    if (reject_if_final(sync, batch, result)) due = due.subspan(batch.size());
    if (result.has_reached_limit) std::tie(setbacks, chunks_max) = std::pair(0, batch_chunks_max);
    if (setbacks >= setbacks_max)
      sync.report_refusal(output_refusal, sync.describe_refusal("console output", result));
    if (due.empty()) due = window = cursor.next();
  }
}

}  // namespace waypost::uploader
