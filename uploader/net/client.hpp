// Sends requests to one host, and tries them again as retry_rules.hpp says. The client knows no
// server's protocol: its `Host` says what a reply means. All experiments of an upload share one
// client, on one thread, and any number of its requests may be in flight.
#pragma once

#include <functional>
#include <string>

#include "uploader/net/network.hpp"
#include "uploader/net/retry_rules.hpp"

namespace waypost::uploader {

struct Host {
  /// The name for messages. It must hold no password.
  std::string name;
  /// Starts from `classify_reply`, and adds what only this server's replies say.
  std::function<RequestResult(const HttpReply&)> interpret;
};

class Client {
 public:
  /// `retry_timeout` is how long a request is tried while the server keeps failing. The network
  /// must outlive the client, and the client its tasks.
  Client(Network& network, Host host, Duration retry_timeout)
      : network_(&network),
        interpret_(std::move(host.interpret)),
        policy_(std::move(host.name), retry_timeout,
                static_cast<std::uint32_t>(network.now().count())) {}

  /// Sends a request that is safe to repeat. The outcome is `accepted` or `refused`, unless this
  /// one request fails for the whole retry timeout while others succeed, or it
  /// `may_be_deferred`. Throws `UploadAborted`.
  Task<RequestResult> send_idempotent(HttpRequest request);
  /// Sends a request that is not safe to repeat, such as a batch of points. The request is retried
  /// only while the server has certainly not stored it. If the outcome is `unknown`, the caller
  /// must read the data back before sending it again. This never throws, so that the caller can
  /// record the outcome; call `throw_if_aborted` after that.
  Task<RequestResult> send_at_most_once(HttpRequest request);
  /// Like `send_idempotent`, but gives up on this request alone after `tries_max` unknown outcomes,
  /// so that one file on which the server chokes does not abort the upload. Between tries it sends
  /// `probe`, a request that a working server always answers, to wait out a general outage.
  Task<RequestResult> send_with_retry_limit(HttpRequest request, HttpRequest probe, int tries_max);

  /// Throws `UploadAborted` if the retry rules have given up, or a signal has arrived.
  void throw_if_aborted() const;
  /// Forgets an abort and earlier failures, for a new round of a watch.
  void reset(Duration retry_timeout) { policy_.reset(retry_timeout); }

  [[nodiscard]] Network& network() const { return *network_; }
  [[nodiscard]] Duration retry_timeout() const { return policy_.timeout(); }
  /// Counts the waits that the server has asked for.
  [[nodiscard]] std::uint64_t waits() const { return waits_; }

  /// Is called with a sentence for the user when the server asks for a wait of a second or more.
  std::function<void(const std::string&)> on_notice = [](const std::string&) {};

 private:
  void note_wait(Duration pause);
  Task<RequestResult> send(const HttpRequest& request, Repeat repeat);
  [[nodiscard]] bool is_aborted() const { return policy_.aborted() || network_->is_interrupted(); }

  Network* network_;
  std::function<RequestResult(const HttpReply&)> interpret_;
  RetryPolicy policy_;
  std::uint64_t waits_ = 0;
};

}  // namespace waypost::uploader
