// The retry rules: which failures are tried again, after what pause, and when the uploader gives
// up. They make no request and read no clock, so tests/uploader/retry_rules_test.cpp checks them as
// tables. client.hpp applies them to every request.
//
// 1. A 2xx is accepted. A 408, a 429 and a failure to connect are not delivered. After a 5xx or a
//    lost reply the outcome is unknown. Anything else is refused (`classify_reply`).
// 2. A request that was not delivered is tried again. One whose outcome is unknown is tried again
//    only if it is safe to repeat. A refused one never is.
// 3. After a failure, all requests to the host pause: for as long as the server asks, up to an
//    hour, or else for a jittered time that doubles from 200 ms to 8 s.
// 4. The upload is aborted once the host has failed for the whole retry timeout, or after three
//    tries if it was never reached.
// 5. An untrusted certificate, a proxy that wants a login and a wrong API key abort it for good.
//
// To add a rule about a status, edit `outcome_of` in retry_rules.cpp, and for a failure that aborts
// the upload for good, `abort_reason_of`. To add one about timing or giving up, edit `RetryPolicy`.
// What only one server's replies mean, such as its error codes, goes
// into that server's `Host::interpret`; Comet's is in comet/comet_server.cpp.
#pragma once

#include <optional>
#include <random>
#include <string>

#include "uploader/net/request_result.hpp"

namespace waypost::uploader {

/// Applies rule 1. If there was no reply, the result's `reason` is libcurl's own text, which the
/// caller must clear of credentials. Otherwise the caller supplies the reason.
RequestResult classify_reply(const HttpReply& reply);

/// Whether a request does no harm if the server receives it twice.
enum class Repeat : std::uint8_t { safe, unsafe };

/// The tries that one request has had. Times are those of `Network::now`.
struct Tries {
  Repeat repeat = Repeat::safe;
  int count = 0;
  Duration first_began{0};
  Duration last_began{0};
};

/// Applies rules 2 to 5 for one host. All requests to the host share one policy, and so one
/// backoff, which gives a server in trouble a rest.
class RetryPolicy {
 public:
  /// `host` is the name for messages, and `seed` drives the jitter.
  RetryPolicy(std::string host, Duration timeout, std::uint32_t seed)
      : host_(std::move(host)), timeout_(timeout), jitter_(seed) {}

  /// Call this before a request's first try. It aborts the upload if a pause that the server asked
  /// for earlier would outlast the timeout.
  void begin_request(Duration now);
  /// Takes the outcome of the latest try, and returns whether this request may have another. The
  /// caller must still wait for `quiet_until`, and must not send once `aborted` is set.
  bool should_retry(const HttpReply& reply, const RequestResult& result, const Tries& tries,
                    Duration now);
  /// Forgets an abort and earlier failures, but not a pause that is under way.
  void reset(Duration timeout);

  [[nodiscard]] Duration quiet_until() const { return quiet_until_; }
  [[nodiscard]] const std::optional<UploadAborted>& aborted() const { return aborted_; }
  [[nodiscard]] Duration timeout() const { return timeout_; }

 private:
  void back_off(const RequestResult& result, const Tries& tries, Duration now);

  std::string host_;
  Duration timeout_;
  std::minstd_rand jitter_;
  bool has_connected_ = false;
  /// When the current streak of failures began. Any final answer ends the streak.
  std::optional<Duration> failing_since_;
  int failures_ = 0;
  Duration quiet_until_{0};
  std::optional<UploadAborted> aborted_;
};

}  // namespace waypost::uploader
