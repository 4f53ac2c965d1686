#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "uploader/task.hpp"

namespace waypost::uploader {

using Duration = std::chrono::milliseconds;

inline constexpr std::size_t connections_max = 8;

struct HttpRequest {
  enum class Kind : std::uint8_t { get, post, post_file };

  Kind kind = Kind::get;
  std::string url{};
  std::vector<std::string> headers{};
  /// For `post_file`, the file's bytes unless `file` names it.
  std::string body{};
  std::filesystem::path file{};
};

struct HttpReply {
  /// 0 if there was no reply.
  long status = 0;
  /// Without a reply: whether the server may have received the request all the same.
  bool may_have_arrived = false;
  /// The reply's body, or why there is none.
  std::string body{};
  std::optional<Duration> retry_after{};
};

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

class Pause : public std::suspend_always {
 public:
  Pause(Network& network, Duration delay) : network_(&network), delay_(delay) {}

  void await_suspend(std::coroutine_handle<> awaiter) const {
    network_->after(delay_, [awaiter] { awaiter.resume(); });
  }

 private:
  Network* network_;
  Duration delay_;
};

}  // namespace waypost::uploader
