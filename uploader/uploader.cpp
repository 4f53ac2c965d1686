#include "uploader/uploader.hpp"

#include <algorithm>
#include <ctime>

#include "store/base/text.hpp"
#include "uploader/comet/encoding.hpp"
#include "uploader/comet/probe.hpp"
#include "uploader/ledger/state_folder.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

/// How long a server may keep failing before an upload gives up.
constexpr Duration patience = 60s;
constexpr Duration live_patience = 15s;
constexpr Duration live_interval = 2s;
constexpr Duration outage_interval_max = 60s;

Task<> sleep_on(Network& network, Duration delay) { co_await Sleep(network, delay); }

bool is_running(const store::Path& experiment) {
  try {
    return store::Experiment(experiment).state() == State::running;
  } catch (const Error&) {
    return false;  // The pass that follows reports it.
  }
}

/// Shares experiments out among several workers, and keeps their reports in order.
class Procession {
 public:
  Procession(Client& client, std::span<const store::Path> experiments,
             const DeliveryOptions& options, const OnReport& on_report)
      : client_(&client), experiments_(experiments), options_(&options), on_report_(&on_report) {}

  Task<> work() {
    while (started_ < experiments_.size()) {
      const std::size_t index = started_++;
      ExperimentSync delivery(*client_, experiments_[index], *options_);
      Report report = co_await delivery.deliver();
      finished_.emplace(index, std::move(report));
      for (; finished_.contains(reported_); ++reported_)
        (*on_report_)(finished_.extract(reported_).mapped());
    }
  }

 private:
  Client* client_;
  std::span<const store::Path> experiments_;
  const DeliveryOptions* options_;
  const OnReport* on_report_;
  std::size_t started_ = 0;
  std::size_t reported_ = 0;
  std::map<std::size_t, Report> finished_;
};

}  // namespace

Uploader::Uploader(const store::Settings& settings, DeliveryOptions options)
    : destination_(settings),
      options_(std::move(options)),
      network_(TransportOptions(settings)),
      client_(network_, destination_,
              store::seconds_variable("WAYPOST_GIVE_UP_TIMEOUT").value_or(patience)) {
  options_.settle_timeout =
      store::seconds_variable("WAYPOST_SETTLE_TIMEOUT").value_or(options_.settle_timeout);
  restrict_state_folder();
}

void Uploader::upload(std::span<const store::Path> experiments, const PackagedFiles* carried,
                      const OnReport& on_report) {
  DeliveryOptions options = options_;
  options.moves = options.moves && carried == nullptr;
  options.carried = carried;
  Procession procession(client_, experiments, options, on_report);
  network_.run(run_together(connections_max, [&] { return procession.work(); }));
}

bool Uploader::watch(const Watched& watched, const OnReport& on_report) {
  Watcher watcher(client_, watched, options_, on_report);
  network_.run(watcher.run());
  if (network_.is_interrupted() && options_.on_notice)
    options_.on_notice("sending what is left; another Ctrl-C leaves at once");
  network_.carry_on();
  return network_.run(watcher.finish());
}

void Uploader::wait(Duration longest, const std::function<bool()>& is_over) {
  const Duration deadline = network_.now() + longest;
  while (network_.now() < deadline && !network_.is_interrupted() && !is_over()) {
    network_.run(sleep_on(network_, 50ms));
  }
}

Report Uploader::follow(const store::Path& experiment, const std::function<bool()>& has_run_ended) {
  DeliveryOptions options = options_;
  options.is_live = options.is_beside_run = true;
  ExperimentSync delivery(client_, experiment, options);
  Report report;
  const auto pass = [&] {
    // A server that was away last time gets one try, so that the run's end is not held up for it.
    client_.reset(report.halt ? 0s : live_patience);
    const Report earlier = std::exchange(report, network_.run(delivery.deliver()));
    report.include(earlier);
  };
  for (Duration interval = live_interval; !has_run_ended() && !network_.is_interrupted();) {
    const std::clock_t began = std::clock();
    pass();
    // A long experiment takes a while to read, and the run needs the processor more.
    const Duration spent((std::clock() - began) / (CLOCKS_PER_SEC / 1000));
    const bool is_in_trouble =
        report.halt || (!report.failures.empty() && report.acknowledged.is_empty());
    interval = !is_in_trouble ? live_interval : std::min(2 * interval, outage_interval_max);
    const bool is_hopeless = report.halt && report.halt->is_lasting();
    wait(is_hopeless ? Duration(std::chrono::years(1)) : std::max(interval, 10 * spent),
         has_run_ended);
  }
  // A killed process closes its files a moment before it is gone.
  wait(500ms, [&] { return !is_running(experiment); });
  delivery.stop_following();
  pass();
  return report;
}

bool Uploader::has_experiment(const std::string& key) {
  client_.reset(5s);
  const HttpRequest request = CometRequests(destination_, key).read("metadata");
  const RequestResult answer = network_.run(client_.call(request));
  if (answer.is_accepted() || answer.says_absent()) return answer.is_accepted();
  throw UploadAborted(
      store::concat(destination_.origin, " did not say whether it has it (", answer.reason, ")"),
      false);
}

std::vector<std::string> Uploader::workspaces() {
  client_.reset(5s);
  const HttpRequest request = CometRequests(destination_, "").read_workspaces();
  const RequestResult answer = network_.run(client_.call(request));
  const store::Json& names = field_of(answer.body, "workspaceNames");
  if (!answer.is_accepted() || !names.is_array()) {
    throw UploadAborted(
        store::concat(destination_.origin, " did not confirm the API key (", answer.reason, ")"),
        false);
  }
  std::vector<std::string> workspaces;
  for (const store::Json& name : names) {
    if (name.is_string()) workspaces.push_back(destination_.sanitize(name));
  }
  return workspaces;
}

void Uploader::probe(std::function<void(const std::string&, const std::string&)> say) {
  network_.run(uploader::probe(client_, std::move(say)));
}

PullResult Uploader::pull(const std::string& key, const store::Store& store) {
  return network_.run(uploader::pull(client_, key, store));
}

}  // namespace waypost::uploader
