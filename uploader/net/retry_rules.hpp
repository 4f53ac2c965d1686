// The retry rules: which failures are tried again, after what pause, and when the uploader gives
// up. They make no request and read no clock, so tests/uploader/retry_rules_test.cpp checks them as
// tables. client.hpp applies them to every request.
//
// 1. A 2xx is accepted. A 408, a 429 and a failure to connect are not delivered. After a 5xx or a
//    lost reply the outcome is unknown. Anything else is refused (`classify_reply`).
// 2. A request that was not delivered is tried again. One whose outcome is unknown is tried again
//    only if it is safe to repeat. A refused one never is.
// 3. A 429, or a reply that names a time to wait, is no failure. The client waits as asked, up to
// an
//    hour: after a 429 on that route alone, and otherwise on all. It gives up only if the server
//    still asks for a wait after sixty retry timeouts, which outlasts an hourly quota.
// 4. After a failure, all requests to the host pause for a jittered time that doubles from 200 ms
//    to 8 s.
// 5. The upload is aborted once the host has failed for the whole retry timeout, or after three
//    tries if it was never reached. The time that a file's first try took does not count, and a
//    file gets four tries however long they take.
// 6. An untrusted certificate and a proxy that wants a login abort the upload at once, and a
// refused
//    API key does after four tries. The abort is for good unless the host has accepted a request.
//
// To add a rule about a status, edit `outcome_of` in retry_rules.cpp, and for a failure that aborts
// the upload, `abort_reason_of`. To add one about timing or giving up, edit `RetryPolicy`. What
// only one server's replies mean, such as its error codes, goes into that server's
// `Host::interpret`; Comet's is in comet/comet_server.cpp.
#pragma once

#include <map>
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

/// One request and its tries. Times are those of `Network::now`.
struct Tries {
  Repeat repeat = Repeat::safe;
  std::string route{};
  bool moves_file = false;
  Duration last_began{0};
  /// The policy keeps these two. A wait that the server asks for resets them.
  int failures = 0;
  std::optional<Duration> failing_since{};
};

/// Applies rules 2 to 6 for one host. All requests to the host share one policy, and so one
/// backoff, which gives a server in trouble a rest.
class RetryPolicy {
 public:
  /// `host` is the name for messages, and `seed` drives the jitter.
  RetryPolicy(std::string host, Duration timeout, std::uint32_t seed)
      : host_(std::move(host)), timeout_(timeout), jitter_(seed) {}

  /// Takes the outcome of the latest try, and returns whether this request may have another. The
  /// caller must still wait for `quiet_until`, and must not send once `aborted` is set.
  bool should_retry(const HttpReply& reply, const RequestResult& result, Tries& tries,
                    Duration now);
  /// Forgets an abort and earlier failures, but not a pause that is under way.
  void reset(Duration timeout);

  /// No request may start before this time.
  [[nodiscard]] Duration quiet_until() const { return quiet_until_; }
  /// The same for the requests of one route.
  [[nodiscard]] Duration quiet_until(const std::string& route) const;
  [[nodiscard]] const std::optional<UploadAborted>& aborted() const { return aborted_; }
  [[nodiscard]] const std::string& host() const { return host_; }
  [[nodiscard]] Duration timeout() const { return timeout_; }

 private:
  /// The waits that the server has asked for on one route since it last gave a final answer there.
  struct Waiting {
    Duration since;
    Duration until;
  };

  void wait_as_asked(const RequestResult& result, const Tries& tries, Duration now);
  void back_off(const Tries& tries, Duration now);
  void abort(const std::string& reason, bool is_permanent);

  std::string host_;
  Duration timeout_;
  std::minstd_rand jitter_;
  bool has_connected_ = false;
  bool has_been_accepted_ = false;
  /// When the current streak of failures began. A final answer or a wait ends the streak.
  std::optional<Duration> failing_since_;
  int failures_ = 0;
  Duration quiet_until_{0};
  std::map<std::string, Waiting> waiting_;
  std::optional<UploadAborted> aborted_;
};

}  // namespace waypost::uploader
