#include "uploader/sync/metadata_sender.hpp"

#include <algorithm>
#include <deque>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

/// Several only if they are parameters, which share a request.
using Errand = std::span<const Detail>;

HttpRequest request_for(const Pass& pass, Errand errand) {
  if (errand.size() == 1) return errand.front().gated(pass.gate).request(pass.protocol);
  store::Json entries = store::Json::array();
  for (const Detail& detail : errand) entries.push_back(detail.gated(pass.gate).value);
  return pass.protocol.parameters(entries);
}

Task<> run_errands(const Pass& pass, std::deque<Errand>& waiting) {
  while (!waiting.empty()) {
    const Errand errand = waiting.front();
    waiting.pop_front();
    pass.ledger.check_claim();
    const HttpRequest request = request_for(pass, errand);
    const Answer answer = co_await send_errand(pass, request);
    if (answer.blames_content() && errand.size() > 1) {
      waiting.push_back(errand.first(errand.size() / 2));
      waiting.push_back(errand.subspan(errand.size() / 2));
      continue;
    }
    Items acknowledged;
    for (const Detail& detail : errand) {
      if (answer.is_accepted()) {
        acknowledged[detail.id()] = detail.fingerprint();
      } else {
        pass.note_refusal(
            detail.id(), store::concat("Comet did not take ", detail.gated(pass.gate).description(),
                                       " (", answer.reason, ")"));
      }
    }
    pass.ledger.record(acknowledged);
    pass.note_acknowledged({.details = acknowledged.size()});
  }
}

}  // namespace

Task<Answer> send_errand(const Pass& pass, const HttpRequest& request) {
  return pass.client.call_a_few_times(request, pass.protocol.read("metadata"), 5);
}

Task<> send_details(const Pass& pass, std::vector<Detail> details) {
  constexpr std::size_t batch_parameters_max = 1000;
  std::erase_if(details, [&](const Detail& detail) { return pass.refusals.contains(detail.id()); });
  std::deque<Errand> waiting;
  for (const Detail& detail : details) {
    const bool joins = detail.kind == Detail::Kind::parameter && !waiting.empty() &&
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
