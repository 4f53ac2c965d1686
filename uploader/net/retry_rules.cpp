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

Outcome outcome_of(long status) {
  if (status >= 200 && status < 300) return Outcome::accepted;
  if (status == 429 || status == 408) return Outcome::not_delivered;
  // A server may answer 5xx after it has stored the request.
  return status >= 500 ? Outcome::unknown : Outcome::refused;
}

/// Rule 5. Returns an empty string if the reply does not abort the upload for good.
std::string abort_reason_of(const HttpReply& reply, const RequestResult& result,
                            const std::string& host) {
  if (reply.failure == HttpReply::PermanentFailure::certificate && result.abort_reason.empty()) {
    return concat("the certificate of ", host, " is not trusted (", result.reason,
                  "); set COMET_INCLUDE_CUSTOM_CA_BUNDLE to a PEM file with your site's CA");
  }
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
          .retry_after = reply.retry_after,
          .etag = reply.header("etag"),
          .location = reply.location};
}

void RetryPolicy::begin_request(Duration now) {
  if (!aborted_ && quiet_until_ - now > std::max(timeout_, backoff_max))
    aborted_.emplace(concat(host_, " has asked for a long pause between requests; try again later"),
                     false);
}

bool RetryPolicy::should_retry(const HttpReply& reply, const RequestResult& result,
                               const Tries& tries, Duration now) {
  has_connected_ = has_connected_ || reply.status != 0 || reply.may_have_arrived;
  if (const std::string reason = abort_reason_of(reply, result, host_); !reason.empty()) {
    aborted_.emplace(reason, true);
    return false;
  }
  if (result.is_final()) {
    failing_since_.reset();
    failures_ = 0;
    return false;
  }
  back_off(result, tries, now);
  // Other requests' successes keep ending the streak, so each request has a deadline of its own.
  return now - tries.first_began <= timeout_ &&
         (result.outcome == Outcome::not_delivered || tries.repeat == Repeat::safe);
}

void RetryPolicy::back_off(const RequestResult& result, const Tries& tries, Duration now) {
  failing_since_ = failing_since_.value_or(tries.last_began);
  // Requests that were in flight together and fail together double the pause only once.
  if (tries.last_began >= quiet_until_ || result.retry_after) {
    const Duration ceiling =
        std::min(backoff_max, backoff_first * (1U << std::min(failures_++, 8)));
    const Duration pause(
        std::uniform_int_distribution(ceiling.count() / 2, ceiling.count())(jitter_));
    quiet_until_ =
        std::max(quiet_until_, now + std::min(result.retry_after.value_or(pause), retry_after_max));
  }
  if (aborted_) return;
  const bool has_timed_out = std::max(now, quiet_until_) - *failing_since_ > timeout_;
  if (!has_connected_ && (tries.count >= tries_to_connect || has_timed_out)) {
    aborted_.emplace(concat("there is no network to ", host_, " (", result.reason, ")"), false);
  } else if (has_timed_out) {
    const char* const trouble = result.status == 429 ? " asks to slow down (" : " keeps failing (";
    aborted_.emplace(concat(host_, trouble, result.reason, ")"), false);
  }
}

void RetryPolicy::reset(Duration timeout) {
  timeout_ = timeout;
  has_connected_ = false;
  failing_since_.reset();
  failures_ = 0;
  aborted_.reset();
}

}  // namespace waypost::uploader
