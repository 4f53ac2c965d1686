#include "uploader/net/client.hpp"

namespace waypost::uploader {

void Client::throw_if_aborted() const {
  if (network_->is_interrupted()) throw UploadAborted("stopped by a signal", true);
  if (policy_.aborted()) throw UploadAborted(*policy_.aborted());
}

Task<RequestResult> Client::send(const HttpRequest& request, Repeat repeat) {
  Tries tries{.repeat = repeat, .first_began = network_->now()};
  RequestResult result{.outcome = RequestResult::Outcome::not_delivered};
  for (policy_.begin_request(tries.first_began);;) {
    while (!is_aborted() && network_->now() < policy_.quiet_until())
      co_await Sleep(*network_, policy_.quiet_until() - network_->now());
    if (is_aborted()) co_return result;
    ++tries.count;
    tries.last_began = network_->now();
    const HttpReply reply = co_await Exchange(*network_, request);
    result = interpret_(reply);
    if (!policy_.should_retry(reply, result, tries, network_->now())) co_return result;
  }
}

Task<RequestResult> Client::send_idempotent(HttpRequest request) {
  RequestResult result = co_await send(request, Repeat::safe);
  if (!result.is_accepted()) throw_if_aborted();
  co_return result;
}

Task<RequestResult> Client::send_at_most_once(HttpRequest request) {
  co_return co_await send(request, Repeat::unsafe);
}

Task<RequestResult> Client::send_with_retry_limit(HttpRequest request, HttpRequest probe,
                                                  int tries_max) {
  for (int tries = 1;; ++tries) {
    RequestResult result = co_await send(request, Repeat::unsafe);
    if (!result.is_final()) throw_if_aborted();
    if (result.is_final() || tries == tries_max) co_return result;
    co_await send_idempotent(probe);
  }
}

}  // namespace waypost::uploader
