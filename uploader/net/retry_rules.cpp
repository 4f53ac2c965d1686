#include "uploader/net/retry_rules.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using Outcome = RequestResult::Outcome;

constexpr Duration backoff_first = 200ms;
constexpr Duration backoff_max = 8s;
constexpr Duration retry_after_max = 1h;
/// A server that was never reached is most likely on the other side of an air gap.
constexpr int tries_to_connect = 3;
/// A server's own look-up of a key may fail for a moment, and so may one long transfer.
constexpr int tries_of_key = 4;
constexpr int tries_of_file = 4;
constexpr int timeouts_of_waiting = 60;
constexpr long too_many_requests = 429;

Outcome outcome_of(long status) {
  if (status >= 200 && status < 300) return Outcome::accepted;
  if (status == too_many_requests || status == 408) return Outcome::not_delivered;
  // A server may answer 5xx after it has stored the request.
  return status >= 500 ? Outcome::unknown : Outcome::refused;
}

/// Rule 6. Returns an empty string if the reply is no reason to abort the upload.
std::string abort_reason_of(const HttpReply& reply, const RequestResult& result,
                            const std::string& host) {
  if (reply.failure == HttpReply::PermanentFailure::certificate)
    return concat("the certificate of ", host, " is not trusted (", result.reason, ")");
  if (reply.failure == HttpReply::PermanentFailure::proxy_login)
    return "the proxy wants a login; give it as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT";
  return result.abort_reason;
}

}  // namespace

RequestResult classify_reply(const HttpReply& reply) {
  if (reply.failure == HttpReply::PermanentFailure::local)
    return {.outcome = Outcome::refused, .reason = reply.body};
  if (reply.status == 0) {
    return {.outcome = reply.may_have_arrived ? Outcome::unknown : Outcome::not_delivered,
            .reason = reply.body};
  }
  return {.outcome = outcome_of(reply.status),
          .status = reply.status,
          .body = json_or(reply.body, {}),
          .retry_after = reply.status == too_many_requests ? reply.retry_after.value_or(0s)
                                                           : reply.retry_after,
          .etag = reply.header("etag"),
          .location = reply.location};
}

bool RetryPolicy::should_retry(const HttpReply& reply, const RequestResult& result, Tries& tries,
                               Duration now) {
  has_connected_ = has_connected_ || reply.status != 0 || reply.may_have_arrived;
  has_been_accepted_ = has_been_accepted_ || result.is_accepted();
  if (const std::string reason = abort_reason_of(reply, result, host_); !reason.empty()) {
    if (reply.status != 0 && ++tries.failures < tries_of_key) {
      back_off(tries, now);
      return true;
    }
    abort(reason, !has_been_accepted_);
    return false;
  }
  const bool may_repeat = result.outcome == Outcome::not_delivered || tries.repeat == Repeat::safe;
  if (result.is_final() || result.retry_after) {
    failures_ = tries.failures = 0;
    failing_since_ = tries.failing_since = std::nullopt;
    if (!result.is_final()) {
      wait_as_asked(result, tries, now);
      return may_repeat;
    }
    // A reply to a request that was sent before the wait began does not end it.
    if (quiet_until(tries.route) <= now) waiting_.erase(tries.route);
    return false;
  }

  ++tries.failures;
  const Duration failed_at = tries.moves_file ? now : tries.last_began;
  failing_since_ = failing_since_.value_or(failed_at);
  tries.failing_since = tries.failing_since.value_or(failed_at);
  back_off(tries, now);
  const bool has_timed_out = std::max(now, quiet_until_) - *failing_since_ > timeout_;
  if (!has_connected_ && (tries.failures >= tries_to_connect || has_timed_out))
    abort(concat("there is no network to ", host_, " (", result.reason, ")"), false);
  if (tries.moves_file && tries.failures < tries_of_file) return may_repeat;
  if (has_timed_out) abort(concat(host_, " keeps failing (", result.reason, ")"), false);
  // Other requests' successes keep ending the streak, so each request has a deadline of its own.
  return may_repeat && now - *tries.failing_since <= timeout_;
}

void RetryPolicy::wait_as_asked(const RequestResult& result, const Tries& tries, Duration now) {
  // Waits that ended long ago say nothing about this one.
  std::erase_if(waiting_,
                [&](const auto& route) { return route.second.until + retry_after_max < now; });
  Waiting& waiting = waiting_.try_emplace(tries.route, Waiting{now, now}).first->second;
  const Duration waited = now - waiting.since;
  const Duration pause = *result.retry_after > 0s ? std::min(*result.retry_after, retry_after_max)
                                                  : std::clamp(waited, backoff_first, backoff_max);
  // Requests that were in flight together and are turned away together have not waited at all.
  if (tries.last_began > waiting.since &&
      waited > timeouts_of_waiting * std::max<Duration>(timeout_, 1s))
    abort(concat(host_, " keeps asking to slow down (", result.reason, ")"), false);
  waiting.until = std::max(waiting.until, now + pause);
  if (result.status != too_many_requests) quiet_until_ = std::max(quiet_until_, waiting.until);
}

void RetryPolicy::back_off(const Tries& tries, Duration now) {
  // Requests that were in flight together and fail together double the pause only once.
  if (tries.last_began < quiet_until_) return;
  const Duration ceiling = std::min(backoff_max, backoff_first * (1U << std::min(failures_++, 8)));
  quiet_until_ =
      now + Duration(std::uniform_int_distribution(ceiling.count() / 2, ceiling.count())(jitter_));
}

void RetryPolicy::abort(const std::string& reason, bool is_permanent) {
  if (!aborted_ || is_permanent) aborted_.emplace(reason, is_permanent);
}

Duration RetryPolicy::quiet_until(const std::string& route) const {
  const auto found = waiting_.find(route);
  return found == waiting_.end() ? quiet_until_ : std::max(quiet_until_, found->second.until);
}

void RetryPolicy::reset(Duration timeout) {
  timeout_ = timeout;
  has_connected_ = false;
  failing_since_.reset();
  failures_ = 0;
  aborted_.reset();
  for (auto& [route, waiting] : waiting_) waiting.since = waiting.until;
}

}  // namespace waypost::uploader
