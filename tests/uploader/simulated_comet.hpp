// A stand-in for the network and for Comet that runs in memory, for tests of the real delivery
// logic.
#pragma once

#include <map>
#include <random>
#include <set>

#include "store/base/json.hpp"
#include "uploader/comet/comet_server.hpp"
#include "uploader/net/network.hpp"

namespace waypost::test {

using uploader::Duration;

/// The settings for talking to a `SimulatedComet`, which takes no compressed requests.
uploader::CometServer simulated_server();

/// A network and a Comet on a virtual clock, with all faults drawn from one seed.
class SimulatedComet : public uploader::Network {
 public:
  enum class Fault : std::uint8_t {
    none,
    no_connection,
    lost_request,
    lost_reply,
    slow_down_custom,
    slow_down_standard,
    error_before_storing,
    error_after_storing,
    error_after_half,
    /// Stored late, and never answered.
    hang,
    /// Answered 200, and not stored.
    dropped,
  };
  static constexpr int fault_kinds = 10;

  /// Name, context and step.
  using Place = std::tuple<std::string, std::string, std::int64_t>;

  explicit SimulatedComet(std::uint32_t seed) : chance(seed) {}

  void send(const uploader::HttpRequest& request,
            std::function<void(uploader::HttpReply)> done) override;
  void after(Duration delay, std::function<void()> done) override;
  [[nodiscard]] Duration now() const override { return now_; }
  [[nodiscard]] bool is_interrupted() const override { return false; }

  /// Runs the next event. False if there is none.
  bool step();
  void let_pass(Duration time);
  /// The client is gone, but what it has sent still arrives.
  void forget_client() { ++client_; }

  std::mt19937 chance;
  double fault_share = 0;
  /// If set, every request meets it.
  std::optional<Fault> lasting_fault;
  Duration read_lag{0};
  std::size_t points_kept = 15'000;

  /// How often each point is stored.
  std::map<Place, int> stored;
  std::set<Place> dropped;
  std::vector<Duration> point_arrivals;
  std::string output;
  std::map<std::string, std::size_t> assets;
  std::map<std::string, store::Json> parameters;
  std::vector<std::pair<Duration, bool>> alive_reports;
  std::set<Fault> faults_met;
  /// Requests that came while the client had been asked to wait on their route.
  int impolite_requests = 0;

 private:
  struct Received {
    std::string url;
    std::string body;
  };

  Fault choose_fault(const std::string& url);
  uploader::HttpReply meet(Fault fault, const Received& request);
  /// `share` is how much of a batch is stored.
  uploader::HttpReply serve(const Received& request, double share);
  [[nodiscard]] store::Json read(const std::string& url) const;
  [[nodiscard]] store::Json read_metric(const std::string& name) const;
  void store_points(const store::Json& points, double share);
  Duration between(Duration shortest, Duration longest);

  Duration now_{0};
  std::multimap<Duration, std::function<void()>> events_;
  int client_ = 0;
  /// By client and route.
  std::map<std::pair<int, std::string>, Duration> quiet_until_;
  bool exists_ = false;
  std::map<std::string, store::Json> others_;
  std::vector<std::pair<Duration, store::Json>> points_;
  std::vector<std::pair<Duration, std::string>> output_;
};

}  // namespace waypost::test
