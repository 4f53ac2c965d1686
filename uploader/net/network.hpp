#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "store/base/file_extents.hpp"
#include "uploader/net/task.hpp"

namespace waypost::uploader {

using Duration = std::chrono::milliseconds;

inline constexpr std::size_t connections_max = 8;

struct HttpRequest {
  enum class Method : std::uint8_t { get, post, put };

  Method method = Method::get;
  std::string url{};
  std::vector<std::string> headers{};
  std::string body{};
  /// Instead of `body`, read as it is sent.
  std::optional<store::FileExtents> content{};
  /// If there is one, the body goes as this field of a form, beside any `metadata`.
  std::string form_field{};
  std::string metadata{};
  /// If there is one, a successful reply's body replaces this file. More bytes are a failure.
  store::Path download{};
  std::uint64_t download_bytes_max = 0;
  /// It goes to another host than Comet, so Comet's exemption from certificates does not hold.
  bool is_foreign = false;
};

struct HttpReply {
  enum class PermanentFailure : std::uint8_t { none, certificate, proxy_login, own_side };

  /// 0 if there was no reply.
  long status = 0;
  /// Without a reply: whether the server may have received the request all the same.
  bool may_have_arrived = false;
  /// Something that trying again will not get past.
  PermanentFailure obstacle = PermanentFailure::none;
  /// The reply's body, or why there is none.
  std::string body{};
  std::optional<Duration> retry_after{};
  std::string etag{};
  /// Where a redirect leads.
  std::string location{};
};

/// From Comet's own header `Retry-After-Custom`, else the standard one. An hour at most.
std::optional<Duration> delay_asked_for(std::string_view custom_header,
                                        std::int64_t standard_seconds);

/// The outside world, as delivery sees it. All callbacks come later, on the one thread.
class Network {
 public:
  virtual ~Network() = default;

  /// Sends the request once at most, and follows no redirect. It must live until `done`.
  virtual void send(const HttpRequest& request, std::function<void(HttpReply)> done) = 0;
  virtual void after(Duration delay, std::function<void()> done) = 0;
  [[nodiscard]] virtual Duration now() const = 0;
  /// The user wants out. Requests then fail, and delays end, at once.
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
  /// Does nothing unless a task is pausing with this.
  void wake() const { resume(sleeper_); }

 private:
  friend class Sleep;
  using Sleeper = std::shared_ptr<std::coroutine_handle<>>;

  static void resume(const Sleeper& sleeper) {
    if (sleeper && *sleeper) std::exchange(*sleeper, {}).resume();
  }

  Sleeper sleeper_;
};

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
