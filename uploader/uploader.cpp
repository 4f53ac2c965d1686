#include "uploader/uploader.hpp"

#include <algorithm>
#include <ctime>

#include "store/base/text.hpp"
#include "uploader/comet/comet_requests.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/probe.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

/// How long a server may keep failing before an upload gives up.
constexpr Duration retry_timeout = 60s;
constexpr Duration live_retry_timeout = 15s;
constexpr Duration live_interval = 2s;
constexpr Duration outage_interval_max = 60s;

Task<> sleep_on(Network& network, Duration delay) { co_await Sleep(network, delay); }

std::unique_ptr<CurlNetwork> connect(TransportOptions transport, const DeliveryOptions& options) {
  for (const std::string& warning : transport.warnings) options.on_notice(warning);
  return CurlNetwork::create(std::move(transport));
}

bool is_running(const Path& experiment) {
  try {
    return store::Experiment(experiment).state() == State::running;
  } catch (const Error&) {
    return false;  // The pass that follows reports it.
  }
}

}  // namespace

Uploader::Uploader(const store::Settings& settings, DeliveryOptions options, store::ServerKind kind)
    : server_(configured_server(kind, settings, ServerUse::requests)),
      options_(std::move(options)),
      network_(connect(server_->configure_transport(settings), options_)),
      client_(*network_, server_->host(),
              store::seconds_variable("WAYPOST_GIVE_UP_TIMEOUT").value_or(retry_timeout)) {
  options_.settle_timeout =
      store::seconds_variable("WAYPOST_SETTLE_TIMEOUT").value_or(options_.settle_timeout);
  client_.on_notice = options_.on_notice;
  restrict_state_folder();
}

void Uploader::upload(std::span<const Path> experiments, const PackagedFiles* packaged_files,
                      const OnReport& on_report) {
  DeliveryOptions options = options_;
  options.moves = options.moves && packaged_files == nullptr;
  options.packaged_files = packaged_files;
  std::map<std::size_t, Report> finished;
  std::size_t reported = 0;
  const auto upload_one = [&](std::size_t index) -> Task<> {
    ExperimentSync sync(client_, *server_, experiments[index], options);
    Report report = co_await sync.deliver();
    finished.emplace(index, std::move(report));
    for (; finished.contains(reported); ++reported) on_report(finished.extract(reported).mapped());
  };
  network_->run(for_each_concurrently(experiments.size(), upload_one));
}

bool Uploader::watch(const Watched& watched, const OnReport& on_report) {
  Watcher watcher(client_, *server_, watched, options_, on_report);
  network_->run(watcher.run());
  if (network_->is_interrupted())
    options_.on_notice("sending what is left; press Ctrl-C again to stop at once");
  network_->carry_on();
  return network_->run(watcher.finish());
}

void Uploader::wait(Duration longest, const std::function<bool()>& is_over) {
  const Duration deadline = network_->now() + longest;
  while (network_->now() < deadline && !network_->is_interrupted() && !is_over()) {
    network_->run(sleep_on(*network_, std::min<Duration>(longest, 50ms)));
  }
}

Report Uploader::follow(const Path& experiment, const std::function<bool()>& has_run_ended) {
  DeliveryOptions options = options_;
  options.is_live = options.is_beside_run = true;
  ExperimentSync sync(client_, *server_, experiment, options);
  Report report;
  const auto make_pass = [&] {
    // A server that was away last time gets one try, so that the run's end is not held up for it.
    client_.reset(report.aborted ? 0s : live_retry_timeout);
    const Report earlier = std::exchange(report, network_->run(sync.deliver()));
    report.include(earlier);
  };
  // The ledger's benchmark shortens the pause, to make the passes of hours in minutes.
  const std::optional<Duration> fixed_pause = store::seconds_variable("WAYPOST_TEST_PASS_PAUSE");
  for (Duration interval = live_interval; !has_run_ended() && !network_->is_interrupted();) {
    const std::clock_t began = std::clock();
    make_pass();
    // A long experiment takes a while to read, and the run needs the processor more.
    const Duration spent((std::clock() - began) / (CLOCKS_PER_SEC / 1000));
    const bool is_in_trouble =
        report.aborted || (!report.failures.empty() && report.acknowledged.is_empty());
    interval = !is_in_trouble ? std::min(live_interval, sync.pause_max())
                              : std::min(2 * interval, outage_interval_max);
    const bool is_hopeless = report.aborted && report.aborted->is_permanent();
    const Duration pause = fixed_pause.value_or(std::max(interval, 10 * spent));
    wait(is_hopeless ? Duration(std::chrono::years(1)) : pause, has_run_ended);
  }
  // A killed process closes its files a moment before it is gone.
  wait(500ms, [&] { return !is_running(experiment); });
  sync.stop_following();
  make_pass();
  return report;
}

bool Uploader::has_experiment(const std::string& key) {
  client_.reset(5s);
  const RequestResult result = network_->run(server_->destination(client_, key)->look_up()).result;
  if (result.is_accepted() || result.says_absent()) return result.is_accepted();
  throw UploadAborted(
      concat(server_->origin, " did not say whether it has it (", result.reason, ")"), false);
}

std::vector<std::string> Uploader::workspaces() {
  client_.reset(5s);
  const HttpRequest request = CometRequests(comet(), "").read_workspaces();
  const RequestResult result = network_->run(client_.send_idempotent(request));
  const Json& names = field_of(result.body, "workspaceNames");
  if (!result.is_accepted() || !names.is_array()) {
    throw UploadAborted(
        concat(server_->origin, " did not confirm the API key (", result.reason, ")"), false);
  }
  std::vector<std::string> workspaces;
  for (const Json& name : names) {
    if (name.is_string()) workspaces.push_back(comet().sanitize(name));
  }
  return workspaces;
}

void Uploader::probe(std::function<void(const std::string&, const std::string&)> say) {
  network_->run(uploader::probe(client_, comet(), std::move(say)));
}

PullResult Uploader::pull(const std::string& key, const store::Store& store) {
  return network_->run(uploader::pull(client_, comet(), key, store));
}

}  // namespace waypost::uploader
