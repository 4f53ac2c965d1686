// The real `Network`: libcurl's multi interface, driven by an Asio event loop on the calling
// thread. transfer.hpp sets up each request. While one exists it handles SIGINT and SIGTERM: the
// first signal interrupts the network, and the second has its usual effect.
#pragma once

#include <memory>

#include "uploader/net/network.hpp"
#include "uploader/net/transport_options.hpp"

namespace waypost::uploader {

class CurlNetwork : public Network {
 public:
  /// The implementation is hidden, so that only one file compiles Asio.
  static std::unique_ptr<CurlNetwork> create(TransportOptions options);

  /// Clears the interruption, so that a last pass can be made. The next signal ends the process.
  virtual void carry_on() = 0;

  /// Runs the event loop until `task` is done, and returns its result or rethrows its exception.
  template <typename Result>
  Result run(const Task<Result>& task) {
    task.start();
    while (!task.is_done()) run_one();
    return task.await_resume();
  }

 private:
  virtual void run_one() = 0;
};

}  // namespace waypost::uploader
