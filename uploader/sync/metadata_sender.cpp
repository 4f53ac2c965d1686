#include "uploader/sync/metadata_sender.hpp"

#include <algorithm>
#include <deque>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

/// Several only if they are parameters, which share a request.
using Errand = std::span<const MetadataItem>;

HttpRequest request_for(const SyncContext& pass, Errand errand) {
  if (errand.size() == 1) return errand.front().gated(pass.filter).request(pass.protocol);
  store::Json entries = store::Json::array();
  for (const MetadataItem& detail : errand) entries.push_back(detail.gated(pass.filter).value);
  return pass.protocol.parameters(entries);
}

Task<> run_errands(const SyncContext& pass, std::deque<Errand>& waiting) {
  while (!waiting.empty()) {
    const Errand errand = waiting.front();
    waiting.pop_front();
    pass.ledger.check_claim();
    const HttpRequest request = request_for(pass, errand);
    const RequestResult answer = co_await send_errand(pass, request);
    if (answer.blames_content() && errand.size() > 1) {
      waiting.push_back(errand.first(errand.size() / 2));
      waiting.push_back(errand.subspan(errand.size() / 2));
      continue;
    }
    LedgerValues acknowledged;
    for (const MetadataItem& detail : errand) {
      if (answer.is_accepted()) {
        acknowledged[detail.id()] = detail.fingerprint();
      } else {
        pass.note_refusal(detail.id(), store::concat("Comet did not take ",
                                                     detail.gated(pass.filter).description(), " (",
                                                     answer.reason, ")"));
      }
    }
    pass.ledger.record(acknowledged);
    pass.note_acknowledged({.details = acknowledged.size()});
  }
}

}  // namespace

Task<RequestResult> send_errand(const SyncContext& pass, const HttpRequest& request) {
  return pass.client.call_a_few_times(request, pass.protocol.read("metadata"), 5);
}

Task<> send_details(const SyncContext& pass, std::vector<MetadataItem> details) {
  constexpr std::size_t batch_parameters_max = 1000;
  std::erase_if(details,
                [&](const MetadataItem& detail) { return pass.refusals.contains(detail.id()); });
  std::deque<Errand> waiting;
  for (const MetadataItem& detail : details) {
    const bool joins = detail.kind == MetadataItem::Kind::parameter && !waiting.empty() &&
                       waiting.back().back().kind == detail.kind &&
                       waiting.back().size() < batch_parameters_max;
    if (joins) {
      waiting.back() = {waiting.back().data(), waiting.back().size() + 1};
    } else {
      waiting.emplace_back(&detail, 1);
    }
  }
  const Task<> workers = run_together(connections_max, [&] { return run_errands(pass, waiting); });
  co_await workers;
}

}  // namespace waypost::uploader
