// Comet's protocol for simulated_server.hpp.
#pragma once

#include "tests/uploader/simulated_server.hpp"
#include "uploader/comet/comet_server.hpp"

namespace waypost::test {

/// The settings for talking to a `SimulatedComet`, which takes no compressed requests.
uploader::CometServer simulated_server();

class SimulatedComet final : public SimulatedServer {
 public:
  using SimulatedServer::SimulatedServer;

  [[nodiscard]] std::unique_ptr<uploader::TrackingServer> settings() const override {
    return std::make_unique<uploader::CometServer>(simulated_server());
  }
  [[nodiscard]] std::size_t runs_in_use() const override { return exists_ ? 1 : 0; }

 private:
  [[nodiscard]] std::vector<Place> points_in(const Received& request) const override;
  uploader::HttpReply serve(const Received& request, double share) override;
  [[nodiscard]] uploader::HttpReply ask_for_wait() const override {
    return {.status = 429, .headers = {{"retry-after-custom", "1.5"}}};
  }
  [[nodiscard]] store::Json read(const std::string& url) const;
  [[nodiscard]] store::Json read_metric(const std::string& name) const;
  void store_points(const store::Json& points, double share);

  bool exists_ = false;
  std::map<std::string, store::Json> others_;
  std::vector<std::pair<Duration, store::Json>> points_;
  std::vector<std::pair<Duration, std::string>> output_;
};

}  // namespace waypost::test
