#include "uploader/uploader.hpp"

#include <algorithm>
#include <ctime>

#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;

/// How long a server may keep failing before an upload gives up.
constexpr Duration patience = 60s;
constexpr Duration live_patience = 15s;
constexpr Duration live_interval = 2s;
constexpr Duration outage_interval_max = 60s;

Task<> sleep_on(Network& network, Duration delay) { co_await Pause(network, delay); }

bool is_running(const store::Path& experiment) {
  try {
    return store::Experiment(experiment).state() == State::running;
  } catch (const Error&) {
    return false;  // The pass that follows reports it.
  }
}

}  // namespace

Uploader::Uploader(const store::Settings& settings, DeliveryOptions options)
    : destination_(settings),
      options_(std::move(options)),
      network_(destination_),
      client_(network_, destination_, patience) {
  options_.settle_timeout =
      store::seconds_variable("WAYPOST_SETTLE_TIMEOUT").value_or(options_.settle_timeout);
}

Report Uploader::upload(const store::Path& experiment) {
  Delivery delivery(client_, experiment, options_);
  return network_.run(delivery.deliver());
}

void Uploader::wait(Duration longest, const std::function<bool()>& is_over) {
  const Duration deadline = network_.now() + longest;
  while (network_.now() < deadline && !network_.is_interrupted() && !is_over()) {
    network_.run(sleep_on(network_, 50ms));
  }
}

Report Uploader::follow(const store::Path& experiment, const std::function<bool()>& has_run_ended) {
  DeliveryOptions options = options_;
  options.is_live = true;
  Delivery delivery(client_, experiment, options);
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
    interval = report.is_complete() ? live_interval : std::min(2 * interval, outage_interval_max);
    const bool is_hopeless = report.halt && report.halt->is_lasting();
    wait(is_hopeless ? Duration(std::chrono::years(1)) : std::max(interval, 10 * spent),
         has_run_ended);
  }
  // A killed process closes its files a moment before it is gone.
  wait(500ms, [&] { return !is_running(experiment); });
  pass();
  return report;
}

bool Uploader::look_up(const std::string& key) {
  client_.reset(5s);
  const HttpRequest request = Protocol(destination_, key).read_metadata();
  const Answer answer = network_.run(client_.call(request));
  if (answer.is_accepted() || answer.status == 400 || answer.status == 404)
    return answer.is_accepted();
  throw Halt(
      store::concat(destination_.origin, " did not say whether it has it (", answer.reason, ")"),
      false);
}

}  // namespace waypost::uploader
