#include "uploader/comet/probe.hpp"

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/comet/encoding.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using store::pluralize;
using Say = std::function<void(const std::string&, const std::string&)>;

std::string describe_outcome(const RequestResult& result) {
  return result.is_accepted() ? "accepted" : result.reason;
}

Json made_up_point(const std::string& name, const Json& value, std::int64_t step) {
  return {{"metricName", name}, {"metricValue", value}, {"step", step},
          {"epoch", nullptr},   {"context", nullptr},   {"timestamp", store::now_ms()}};
}

class Probe {
 public:
  Probe(Client& client, const CometServer& server, Say say)
      : client_(&client),
        say_(std::move(say)),
        first_(server, store::random_hex(32)),
        second_(server, store::random_hex(32)) {}

  Task<> run() {
    co_await register_with(first_);
    say_("A client that is not the SDK", "accepted, at " + first_.info().web_address);
    co_await register_with(second_);
    co_await try_repeats();
    co_await try_odd_points();
    co_await try_files();
    co_await try_rate("offline", "burst");
    co_await client_->send_idempotent(first_.get_run());
    co_await try_rate("after get/run", "later burst");
    const Json shown = co_await read_until("burst", first_.server().limits.points_kept);
    say_("A series of 20,000 points", concat("reads back as ", pluralize(shown.size(), "point")));
    for (const CometRequests* requests : {&first_, &second_})
      co_await client_->send_idempotent(requests->status(false, true));
  }

 private:
  Task<> register_with(CometRequests& requests) {
    const Placement placement{requests.server().default_placement.workspace, probe_project};
    const RequestResult result =
        co_await client_->send_idempotent(requests.add_run(placement, true));
    if (result.is_accepted() && requests.accept_registration(result.body)) co_return;
    throw UploadAborted(
        concat("Comet would not create an experiment for this client (", result.reason, ")"), true);
  }

  [[nodiscard]] HttpRequest batch_of(const Json& points) const {
    const std::string list = store::dump(points);
    return first_.metrics(std::string_view(list).substr(1, list.size() - 2));
  }

  Task<RequestResult> send(const HttpRequest& request) {
    RequestResult result = co_await client_->send_at_most_once(request);
    client_->throw_if_aborted();
    co_return result;
  }

  /// Returns what is shown of a metric once it has `count` points, or after two minutes.
  Task<Json> read_until(std::string name, std::size_t count) {
    const Duration deadline = client_->network().now() + 2min;
    const HttpRequest request = first_.read_metric(name);
    for (Duration pause = 100ms;; pause = std::min<Duration>(2 * pause, 5s)) {
      const RequestResult result = co_await client_->send_idempotent(request);
      const Json shown = field_of(result.body, "metrics");
      if (shown.size() >= count || client_->network().now() > deadline) co_return shown;
      co_await Sleep(client_->network(), pause);
    }
  }

  Task<> try_repeats() {
    const Json points{made_up_point("twice", 1, 1), made_up_point("twice", 2, 2)};
    const OutputLine line{.text = "twice\n", .time_ms = store::now_ms(), .offset = 1};
    const std::vector<HttpRequest> both{batch_of(points), first_.output({line}, "")};
    for (const std::size_t index : {0U, 1U, 0U, 1U}) co_await send(both[index]);
    const HttpRequest last = batch_of(Json::array({made_up_point("last", 1, 1)}));
    co_await send(last);
    const Duration sent = client_->network().now();
    const Json arrived = co_await read_until("last", 1);
    say_(
        "Reads lag behind writes",
        concat(arrived.empty() ? "by more than " : "by ", (client_->network().now() - sent).count(),
               " ms; WAYPOST_SETTLE_TIMEOUT should be well above that"));
    const Json shown = co_await read_until("twice", 2);
    say_("A batch of 2 points, sent twice",
         concat("reads back as ", pluralize(shown.size(), "point")));
    const RequestResult output = co_await client_->send_idempotent(first_.read("output"));
    say_("A line of output, sent twice",
         concat("reads back as ", store::dump(field_of(output.body, "output"))));
  }

  Task<> try_odd_points() {
    Json point = made_up_point("odd", "NaN", 1);
    point.update({{"epoch", 0.5}, {"context", "test"}});
    const HttpRequest request = batch_of(Json::array({point}));
    co_await send(request);
    Json shown = co_await read_until("test_odd", 1);
    if (shown.empty()) shown = co_await read_until("odd", 1);
    say_("NaN, with the context test and epoch 0.5", "reads back as " + store::dump(shown));
  }

  Task<> try_files() {
    const Asset asset{{.name = "probe.txt", .id = store::random_hex(32)}};
    HttpRequest request = first_.file(asset);
    request.body = "probe";
    co_await send(request);
    RequestResult result = co_await send(request);
    say_("An asset id, sent twice", describe_outcome(result));
    request.url = second_.file(asset).url;
    result = co_await send(request);
    say_("The same id in another experiment", describe_outcome(result));
    request.url = second_.file({{.name = "name.txt", .id = store::random_hex(32)}}).url;
    co_await send(request);
    request.url = second_.file({{.name = "name.txt", .id = store::random_hex(32)}}).url;
    result = co_await send(request);
    say_("One file name with two ids", describe_outcome(result));

    // A file that is shorter than it is said to be breaks its request off.
    const store::TempFolder scratch;
    store::write_synced(scratch.path() / "half", std::string(store::mebibyte, 'x'));
    const Asset broken{{.name = "broken.txt", .id = store::random_hex(32)}};
    request = first_.file(broken);
    request.content.emplace(scratch.path() / "half", 2 * store::mebibyte);
    co_await send(request);
    request.content.emplace(scratch.path() / "half", store::mebibyte);
    result = co_await send(request);
    say_("An id whose first upload broke off", describe_outcome(result));
    result = co_await client_->send_idempotent(first_.read_assets());
    say_("The files that are then listed", concat(field_of(result.body, "assets").size(), " of 2"));
  }

  /// Bypasses the client, which would wait out a 429 and say nothing.
  Task<> try_rate(std::string when, std::string name) {
    const std::string question = concat("20,000 points at once, ", when);
    for (std::int64_t step = 0; step < 20'000;) {
      Json points = Json::array();
      for (; points.size() < 1000; ++step) points.push_back(made_up_point(name, step, step));
      const HttpRequest request = batch_of(points);
      const HttpReply reply = co_await Exchange(client_->network(), request);
      if (reply.status == 200) continue;
      const Duration wait = first_.server().host().interpret(reply).retry_after.value_or(0ms);
      say_(question, concat("HTTP ", reply.status, " at point ", step, ", asking to wait ",
                            wait.count(), " ms"));
      co_return;
    }
    say_(question, "accepted");
  }

  Client* client_;
  Say say_;
  CometRequests first_;
  CometRequests second_;
};

}  // namespace

Task<> probe(Client& client, const CometServer& server, Say say) {
  Probe trial(client, server, std::move(say));
  co_await trial.run();
}

}  // namespace waypost::uploader
