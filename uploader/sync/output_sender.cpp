#include "uploader/sync/output_sender.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/plan/pending_output.hpp"
#include "uploader/sync/reconcile_output.hpp"

namespace waypost::uploader {
namespace {

constexpr const char* offset_item = "output offset";
constexpr const char* output_refusal = "output";
constexpr std::size_t batch_pieces_max = 500;

/// As many from the front as go into one request.
SomePieces next_batch(const SyncContext& pass, SomePieces due, std::size_t count_max) {
  std::size_t count = 0;
  for (std::size_t bytes = 0; count < std::min(due.size(), count_max) && bytes < store::mebibyte;
       ++count) {
    if (field_of(due[count]->body, "context") != field_of(due[0]->body, "context")) break;
    bytes += pass.experiment.data_of(*due[count]).size();
  }
  return due.first(count);
}

/// Leaves none of the batch in doubt.
Task<RequestResult> send_pieces(const SyncContext& pass, SomePieces batch) {
  std::int64_t offset =
      std::max(pass.state().number(offset_item), pass.protocol.terms().last_output_offset);
  store::Json lines = store::Json::array();
  for (const store::HistoryEvent* piece : batch) {
    lines.push_back({{"output", pass.experiment.data_of(*piece)},
                     {"stderr", field_of(piece->body, "stderr") == true},
                     {"localTimestamp", piece->time_ms},
                     {"offset", ++offset}});
  }
  pass.ledger.check_claim();
  pass.ledger.record({{offset_item, std::to_string(offset)}});
  record_output(pass, DeliveryStatus::in_doubt, batch);
  pass.ledger.sync();
  const HttpRequest request = pass.protocol.output(lines, text_field(batch[0]->body, "context"));
  RequestResult answer = co_await pass.client.call_once(request);
  if (answer.is_accepted()) {
    record_output(pass, DeliveryStatus::acknowledged, batch);
    pass.note_acknowledged({.output = batch.size()});
    co_return answer;
  }
  if (answer.outcome != RequestResult::Outcome::unknown)
    record_output(pass, DeliveryStatus::unsent, batch);
  pass.client.throw_if_halted();
  co_await settle_output(pass);
  co_return answer;
}

}  // namespace

Task<bool> send_output(const SyncContext& pass, RateLimiter& pace) {
  // Enough refusals in a row to narrow a batch down to one piece, twice. Other failures count more.
  constexpr int setbacks_max = 20;
  if (pass.refusals.contains(output_refusal)) co_return true;
  co_await settle_output(pass);
  const OutputChunks all = due_output(pass.experiment, pass.state());
  std::size_t pieces_max = batch_pieces_max;
  int setbacks = 0;
  for (SomePieces due = all; !due.empty() && setbacks < setbacks_max;) {
    const std::uint64_t allowance = pace.allowance(pass.network().now());
    if (allowance == 0) co_return false;
    const SomePieces batch = next_batch(pass, due, std::min<std::uint64_t>(pieces_max, allowance));
    const RequestResult answer = co_await send_pieces(pass, batch);
    if (answer.outcome != RequestResult::Outcome::refused)
      pace.spend(pass.network().now(), batch.size());
    setbacks += answer.blames_content() ? 1 : setbacks_max / 4;
    pieces_max = answer.blames_content() ? (batch.size() + 1) / 2
                                         : std::min(2 * pieces_max, batch_pieces_max);
    for (; !due.empty() && fate_of(*due[0], pass.state()).acknowledged.contains(due[0]->number);
         setbacks = 0) {
      due = due.subspan(1);
    }
    const bool is_the_cause = answer.blames_content() && batch.size() == 1;
    if (is_the_cause) due = due.subspan(1);
    if (is_the_cause || setbacks >= setbacks_max) {
      pass.note_refusal(output_refusal,
                        store::concat("Comet did not take console output (", answer.reason, ")"));
    }
  }
  co_return true;
}

}  // namespace waypost::uploader
