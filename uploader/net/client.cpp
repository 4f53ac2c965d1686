#include "uploader/net/client.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using Outcome = RequestResult::Outcome;
using store::concat;

constexpr std::int64_t unknown_api_key = 90212;
constexpr Duration backoff_first = 200ms;
constexpr Duration backoff_max = 8s;
/// A server that was never reached is most likely on the other side of the air gap.
constexpr int tries_to_connect = 3;

store::Json json_or_null(const std::string& text) {
  try {
    return text.empty() ? store::Json() : store::parse_json(text);
  } catch (const Error&) {
    return {};
  }
}

Outcome outcome_of(long status) {
  if (status >= 200 && status < 300) return Outcome::accepted;
  if (status == 429 || status == 408) return Outcome::not_delivered;
  // Nothing says that a 5xx comes before the storing.
  return status >= 500 ? Outcome::unknown : Outcome::refused;
}

}  // namespace

Client::Client(Network& network, const CometServer& destination, Duration patience)
    : network_(&network),
      destination_(&destination),
      host_(destination.origin),
      patience_(patience),
      jitter_(static_cast<std::uint32_t>(network.now().count())) {}

Client Client::for_another_host() const {
  Client other(*network_, *destination_, std::min<Duration>(patience_, 30s));
  other.host_ = "Comet's storage";
  other.is_comet_ = false;
  return other;
}

void Client::reset(Duration patience) {
  patience_ = patience;
  has_connected_ = false;
  failing_since_.reset();
  failures_ = 0;
  halt_.reset();
}

void Client::throw_if_halted() const {
  if (network_->is_interrupted()) throw UploadAborted("stopped by a signal", true);
  if (halt_) throw UploadAborted(*halt_);
}

RequestResult Client::interpret(const HttpReply& reply) const {
  if (reply.obstacle == HttpReply::PermanentFailure::own_side)
    return {.outcome = Outcome::refused, .reason = reply.body};
  if (reply.status == 0) {
    return {.outcome = reply.may_have_arrived ? Outcome::unknown : Outcome::not_delivered,
            .reason = destination_->sanitize(reply.body)};
  }
  RequestResult answer{.outcome = outcome_of(reply.status),
                       .status = reply.status,
                       .body = json_or_null(reply.body),
                       .etag = reply.etag,
                       .location = reply.location};
  std::string message;
  if (answer.body.is_object()) {
    const store::Json code = answer.body.value("sdk_error_code", store::Json());
    if (code.is_number_integer()) answer.code = code;
    const store::Json text = answer.body.value("msg", store::Json());
    if (text.is_string()) message = text;
  }
  if (answer.is_accepted() && answer.code != 0) answer.outcome = Outcome::refused;
  if (is_comet_ && answer.is_accepted() && store::trim(reply.body).starts_with('<')) {
    answer.outcome = Outcome::unknown;
    message = "a web page came instead of Comet's reply; is a proxy asking for a login?";
  }
  if (reply.status >= 300 && reply.status < 400) {
    message = "a redirect, which is not followed; set COMET_URL_OVERRIDE to where it leads";
  }
  answer.reason =
      concat("HTTP ", reply.status, answer.code == 0 ? "" : concat(", code ", answer.code),
             message.empty() ? "" : ": ", destination_->sanitize(message));
  return answer;
}

bool Client::note_dead_end(const HttpReply& reply, const RequestResult& answer) {
  if (reply.obstacle == HttpReply::PermanentFailure::certificate) {
    halt_.emplace(concat("the certificate of ", host_, " is not trusted (", answer.reason,
                         "); set COMET_INCLUDE_CUSTOM_CA_BUNDLE to a PEM file with your site's CA"),
                  true);
  } else if (reply.obstacle == HttpReply::PermanentFailure::proxy_login) {
    halt_.emplace(
        "the proxy wants a login; give it as in HTTPS_PROXY=http://USER:PASSWORD@HOST:PORT", true);
  } else if (is_comet_ && (reply.status == 401 || answer.code == unknown_api_key)) {
    const std::string& source = destination_->key_source;
    halt_.emplace(concat(host_, " does not accept the API key",
                         source.empty() ? "; copy it from Comet again"
                                        : concat(" in ", source, "; correct it there")),
                  true);
  } else {
    return false;
  }
  return true;
}

void Client::note_failure(const HttpReply& reply, const RequestResult& answer, Duration began,
                          int tries) {
  const Duration now = network_->now();
  failing_since_ = failing_since_.value_or(began);
  // Requests that fail together count once.
  if (began >= quiet_until_ || reply.retry_after) {
    const Duration ceiling =
        std::min(backoff_max, backoff_first * (1U << std::min(failures_++, 8)));
    const Duration pause(
        std::uniform_int_distribution(ceiling.count() / 2, ceiling.count())(jitter_));
    quiet_until_ = std::max(quiet_until_, now + reply.retry_after.value_or(pause));
  }
  const bool is_out_of_patience = std::max(now, quiet_until_) - *failing_since_ > patience_;
  if (halt_) return;
  if (!has_connected_ && (tries >= tries_to_connect || is_out_of_patience)) {
    halt_.emplace(concat("there is no network to ", host_, " (", answer.reason, ")"), false);
  } else if (is_out_of_patience) {
    halt_.emplace(concat(host_, reply.status == 429 ? " asks to slow down (" : " keeps failing (",
                         answer.reason, ")"),
                  false);
  }
}

Task<RequestResult> Client::exchange(const HttpRequest& request, bool may_repeat) {
  const Duration first_try = network_->now();
  RequestResult answer;
  answer.outcome = Outcome::not_delivered;
  if (!halt_ && quiet_until_ - first_try > std::max(patience_, backoff_max)) {
    halt_.emplace(concat(host_, " has asked to be left alone for a while"), false);
  }
  for (int tries = 1;; ++tries) {
    while (!halt_ && !network_->is_interrupted() && network_->now() < quiet_until_) {
      co_await Sleep(*network_, quiet_until_ - network_->now());
    }
    if (halt_ || network_->is_interrupted()) co_return answer;
    const Duration began = network_->now();
    const HttpReply reply = co_await Exchange(*network_, request);
    has_connected_ = has_connected_ || reply.status != 0 || reply.may_have_arrived;
    answer = interpret(reply);
    if (note_dead_end(reply, answer)) {
      answer.outcome = Outcome::not_delivered;
      co_return answer;
    }
    if (answer.is_accepted() || answer.outcome == Outcome::refused) {
      failing_since_.reset();
      failures_ = 0;
      co_return answer;
    }
    note_failure(reply, answer, began, tries);
    const bool is_stuck = network_->now() - first_try > patience_;
    if (is_stuck || (answer.outcome == Outcome::unknown && !may_repeat)) co_return answer;
  }
}

Task<RequestResult> Client::call(const HttpRequest& request) {
  RequestResult answer = co_await exchange(request, true);
  if (!answer.is_accepted()) throw_if_halted();
  co_return answer;
}

Task<RequestResult> Client::call_a_few_times(const HttpRequest& request, HttpRequest probe,
                                             int tries_max) {
  for (int tries = 1;; ++tries) {
    RequestResult answer = co_await call_once(request);
    const bool is_settled = answer.is_accepted() || answer.outcome == Outcome::refused;
    if (!is_settled) throw_if_halted();
    if (is_settled || tries == tries_max) co_return answer;
    co_await call(probe);  // This waits out an outage, which is not the request's fault.
  }
}

Task<RequestResult> Client::call_once(const HttpRequest& request) {
  return exchange(request, false);
}

}  // namespace waypost::uploader
