#pragma once

#include <memory>

#include "uploader/net/network.hpp"
#include "uploader/net/transport_options.hpp"

namespace waypost::uploader {

/// The real network: libcurl's multi interface, driven by an Asio event loop. SIGINT and SIGTERM
/// interrupt it.
class CurlNetwork : public Network {
 public:
  explicit CurlNetwork(TransportOptions route);
  ~CurlNetwork() override;

  void send(const HttpRequest& request, std::function<void(HttpReply)> done) override;
  void after(Duration delay, std::function<void()> done) override;
  [[nodiscard]] Duration now() const override;
  [[nodiscard]] bool is_interrupted() const override;

  /// Works again after an interruption. The next signal ends the process.
  void carry_on();

  /// Runs the event loop until `task` is done.
  template <typename Result>
  Result run(const Task<Result>& task) {
    task.start();
    while (!task.is_done()) run_one();
    return task.await_resume();
  }

 private:
  void run_one();

  class Loop;
  std::unique_ptr<Loop> loop_;
};

}  // namespace waypost::uploader
