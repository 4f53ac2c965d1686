#include "uploader/net/client.hpp"

#include "store/base/text.hpp"

namespace waypost::uploader {

void Client::throw_if_aborted() const {
  if (network_->is_interrupted()) throw UploadAborted("stopped by a signal", true);
  if (policy_.aborted()) throw UploadAborted(*policy_.aborted());
}

Task<RequestResult> Client::send(const HttpRequest& request, Repeat repeat) {
  Tries tries{.repeat = repeat, .route = request.route(), .moves_file = request.moves_file()};
  const auto time_until = [&](Duration time) { return time - network_->now(); };
  RequestResult result{.outcome = RequestResult::Outcome::not_delivered};
  for (;;) {
    const Duration pause = time_until(policy_.quiet_until(tries.route));
    if (is_aborted()) co_return result;
    if (pause > Duration(0)) {
      if (request.may_be_deferred && pause > time_until(policy_.quiet_until()))
        co_return RequestResult{.outcome = RequestResult::Outcome::not_delivered,
                                .retry_after = pause};
      co_await Sleep(*network_, pause);
      continue;
    }
    tries.last_began = network_->now();
    const HttpReply reply = co_await Exchange(*network_, request);
    result = interpret_(reply);
    const bool was_quiet = time_until(policy_.quiet_until(tries.route)) > Duration(0);
    const bool retries = policy_.should_retry(reply, result, tries, network_->now());
    if (result.retry_after && !result.is_final() && !was_quiet)
      note_wait(time_until(policy_.quiet_until(tries.route)));
    if (!retries) co_return result;
  }
}

void Client::note_wait(Duration pause) {
  ++waits_;
  const auto seconds = std::chrono::round<std::chrono::seconds>(pause).count();
  if (seconds > 0 && !is_aborted())
    on_notice(concat(policy_.host(), " asks to slow down, so some requests wait ", seconds, " s"));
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
    if (result.is_final() || result.is_deferred() || tries == tries_max) co_return result;
    co_await send_idempotent(probe);
  }
}

}  // namespace waypost::uploader
