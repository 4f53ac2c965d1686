// The outside world as the uploader sees it: HTTP requests, timers and a clock. curl_network.hpp is
// the real implementation, and the tests have one on a virtual clock. A `Network` tries each
// request once; most code should use `Client`, which adds the retries.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/file_extents.hpp"
#include "uploader/net/task.hpp"

namespace waypost::uploader {

using Duration = std::chrono::milliseconds;

struct HttpRequest {
  enum class Method : std::uint8_t { get, post, put, remove };

  /// A file may take any time, as long as it moves, and other requests go ahead of it.
  [[nodiscard]] bool moves_file() const { return is_file || content || !download.empty(); }
  /// The address without its query. A server's rates are taken to be counted by route.
  [[nodiscard]] std::string route() const { return url.substr(0, url.find('?')); }

  Method method = Method::get;
  std::string url{};
  std::vector<std::string> headers{};
  std::string body{};
  /// If set, this replaces `body`, and is read from disk while it is sent.
  std::optional<store::FileExtents> content{};
  /// If not empty, the body is sent as this field of a form, beside any `metadata`.
  std::string form_field{};
  std::string metadata{};
  /// If not empty, the body of a 200 reply replaces this file. A longer body is a failure.
  Path download{};
  std::uint64_t download_bytes_max = 0;
  /// The request is for another host than the tracking server, so its certificate is checked even
  /// if the user has switched that off for the server.
  bool is_third_party = false;
  /// Set this if `body` holds a file.
  bool is_file = false;
  /// While the server asks for a wait, the client gives this request back as `is_deferred` and does
  /// not hold it. Set it for points, output, metadata and files, whose senders have other work.
  bool may_be_deferred = false;
  /// If set, the server may be silent for this long, in place of what `TransportOptions` allows.
  std::optional<Duration> timeout{};
  std::size_t reply_bytes_max = std::size_t{64} << 20U;
};

struct HttpReply {
  /// `local` means that a file here could not be read or written, or that the reply was too large.
  enum class PermanentFailure : std::uint8_t { none, certificate, proxy_login, local };

  /// `name` is in lower case. Returns an empty string if the reply lacks the header.
  [[nodiscard]] std::string header(const std::string& name) const {
    return headers.contains(name) ? headers.at(name) : "";
  }

  /// The HTTP status, or 0 if there was no reply.
  long status = 0;
  /// Without a reply: whether the server may have received the request all the same.
  bool may_have_arrived = false;
  /// A failure that a retry would meet again.
  PermanentFailure failure = PermanentFailure::none;
  /// The reply's body, or why there is none.
  std::string body{};
  /// The delay in the standard `Retry-After` header.
  std::optional<Duration> retry_after{};
  std::map<std::string, std::string> headers{};
  /// Where a redirect leads.
  std::string location{};
};

/// Every callback comes later, on the uploader's one thread, and never from within the call.
class Network {
 public:
  virtual ~Network() = default;

  /// Sends the request at most once, and follows no redirect. The request must live until `done` is
  /// called.
  virtual void send(const HttpRequest& request, std::function<void(HttpReply)> done) = 0;
  virtual void after(Duration delay, std::function<void()> done) = 0;
  /// A steady clock with an arbitrary start.
  [[nodiscard]] virtual Duration now() const = 0;
  /// Whether a signal has asked the process to stop. Requests then fail, and delays end, at once.
  [[nodiscard]] virtual bool is_interrupted() const = 0;
};

/// `co_await Exchange(network, request)` gives the reply.
class Exchange : public std::suspend_always {
 public:
  Exchange(Network& network, const HttpRequest& request) : network_(&network), request_(&request) {}

  void await_suspend(std::coroutine_handle<> awaiter) {
    network_->send(*request_, [this, awaiter](HttpReply reply) {
      reply_ = std::move(reply);
      awaiter.resume();
    });
  }
  HttpReply await_resume() { return std::move(reply_); }

 private:
  Network* network_;
  const HttpRequest* request_;
  HttpReply reply_;
};

/// Lets one task cut another's `Sleep` short.
class Wakeup {
 public:
  /// Resumes the task that sleeps with this object, if there is one, before returning.
  void wake() const { resume(sleeper_); }

 private:
  friend class Sleep;
  using Sleeper = std::shared_ptr<std::coroutine_handle<>>;

  static void resume(const Sleeper& sleeper) {
    if (sleeper && *sleeper) std::exchange(*sleeper, {}).resume();
  }

  Sleeper sleeper_;
};

/// `co_await Sleep(network, delay)` lets other tasks run for that long.
class Sleep : public std::suspend_always {
 public:
  Sleep(Network& network, Duration delay, Wakeup* wakeup = nullptr)
      : network_(&network), delay_(delay), wakeup_(wakeup) {}

  void await_suspend(std::coroutine_handle<> awaiter) const {
    const auto sleeper = std::make_shared<std::coroutine_handle<>>(awaiter);
    if (wakeup_ != nullptr) wakeup_->sleeper_ = sleeper;
    network_->after(delay_, [sleeper] { Wakeup::resume(sleeper); });
  }

 private:
  Network* network_;
  Duration delay_;
  Wakeup* wakeup_;
};

}  // namespace waypost::uploader
