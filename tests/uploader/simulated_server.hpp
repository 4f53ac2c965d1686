// A network and a tracking server that run in memory, for tests of the real delivery logic. This
// file has the clock, the faults, and what a test may check. A subclass speaks one server's
// protocol.
#pragma once

#include <map>
#include <random>
#include <set>

#include "store/base/json.hpp"
#include "uploader/destination/destination.hpp"

namespace waypost::test {

using uploader::Duration;

bool has_part(const std::string& url, std::string_view part);
std::string query_value(const std::string& url, const std::string& name);
uploader::HttpReply reply_with(long status, const store::Json& body);

/// The clock is virtual, and all faults are drawn from one seed.
class SimulatedServer : public uploader::Network {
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

  explicit SimulatedServer(std::uint32_t seed) : chance(seed) {}

  void send(const uploader::HttpRequest& request,
            std::function<void(uploader::HttpReply)> done) override;
  void after(Duration delay, std::function<void()> done) override;
  [[nodiscard]] Duration now() const override { return now_; }
  [[nodiscard]] bool is_interrupted() const override { return false; }

  /// Returns the settings for talking to this server.
  [[nodiscard]] virtual std::unique_ptr<uploader::TrackingServer> settings() const = 0;
  /// Counts the runs that have been written to.
  [[nodiscard]] virtual std::size_t runs_in_use() const = 0;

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
  /// A server that thins shows this many points of a series.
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

 protected:
  struct Received {
    uploader::HttpRequest::Method method;
    std::string url;
    std::string body;
  };

 private:
  /// Returns none unless the request is a batch of points.
  [[nodiscard]] virtual std::vector<Place> points_in(const Received& request) const = 0;
  /// `share` is how much of a batch is stored.
  virtual uploader::HttpReply serve(const Received& request, double share) = 0;
  /// Returns a 429 that asks for a wait of 1.5 s, in the server's own way if it has one.
  [[nodiscard]] virtual uploader::HttpReply ask_for_wait() const {
    return {.status = 429, .retry_after = Duration(1500)};
  }

  Fault choose_fault(const Received& request);
  uploader::HttpReply meet(Fault fault, const Received& request);
  Duration between(Duration shortest, Duration longest);

  Duration now_{0};
  std::multimap<Duration, std::function<void()>> events_;
  int client_ = 0;
  /// By client and route.
  std::map<std::pair<int, std::string>, Duration> quiet_until_;
};

}  // namespace waypost::test
