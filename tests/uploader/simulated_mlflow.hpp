// MLflow's protocol for simulated_server.hpp. It has the habits that make MLflow hard to upload to:
// each request to create a run makes one, a parameter cannot change, an artifact is replaced by
// whatever arrives last, and only the SQL store merges repeated points. mlflow_*cases.py check the
// same code against the real server.
#pragma once

#include "tests/uploader/simulated_server.hpp"

namespace waypost::test {

class SimulatedMlflow final : public SimulatedServer {
 public:
  /// The seed also chooses between the SQL store and the file store.
  explicit SimulatedMlflow(std::uint32_t seed) : SimulatedServer(seed), is_sql_(seed % 2 == 0) {}

  [[nodiscard]] std::unique_ptr<uploader::TrackingServer> settings() const override;
  [[nodiscard]] std::size_t runs_in_use() const override;

 private:
  struct Run {
    store::Json info;
    /// The `tags` and the `params`, by name.
    std::map<std::string, std::map<std::string, std::string>> values;
    std::vector<std::pair<Duration, store::Json>> points;
  };

  [[nodiscard]] std::vector<Place> points_in(const Received& request) const override;
  uploader::HttpReply serve(const Received& request, double share) override;
  uploader::HttpReply serve_run(const Received& request, const store::Json& body, double share);
  uploader::HttpReply serve_artifact(const Received& request);
  uploader::HttpReply log_batch(Run& run, const store::Json& body, double share);
  static store::Json describe(const Run& run);

  bool is_sql_;
  /// The runs that are not deleted, by id.
  std::map<std::string, Run> runs_;
  std::map<std::string, std::string> artifacts_;
};

}  // namespace waypost::test
