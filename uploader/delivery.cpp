#include "uploader/delivery.hpp"

#include <algorithm>

#include "store/text.hpp"
#include "uploader/backlog.hpp"
#include "uploader/handshake.hpp"
#include "uploader/point_sender.hpp"
#include "uploader/read_back.hpp"
#include "uploader/run_state.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using store::concat;
using store::Json;

constexpr Duration heartbeat_interval = 10s;
constexpr int fruitless_rounds_max = 3;

Task<> run_errands(const Pass& pass, std::span<const Errand>& waiting) {
  while (!waiting.empty()) {
    const Errand& errand = waiting.front();
    waiting = waiting.subspan(1);
    pass.ledger.check_claim();
    HttpRequest request;
    try {
      request = errand.make_request(pass.protocol);
    } catch (const Error& error) {
      pass.report.add_failure(error.what());
      continue;
    }
    const Answer answer = co_await pass.client.call(request);
    if (answer.is_accepted() || answer.code == asset_exists_code) {
      pass.ledger.record(errand.items);
      pass.note_acknowledged(errand.amount);
    } else {
      pass.report.add_failure(
          concat("Comet did not take ", errand.description, " (", answer.reason, ")"));
    }
  }
}

Task<> send_errands(const Pass& pass, std::span<const Errand> waiting) {
  const Task<> workers = run_together(connections_max, [&] { return run_errands(pass, waiting); });
  co_await workers;
}

/// Comes before the points, since afterwards nothing would show that it is still owed.
Task<> note_overlap_on_comet(const Pass& pass, Overlap overlap) {
  constexpr const char* name = "waypost_overlap";
  if (const std::string noted = pass.ledger.state().item(name); !noted.empty()) {
    const Json steps = store::parse_stored_json(noted);
    overlap.step_min = std::min(overlap.step_min, steps.at(0).get<std::int64_t>());
    overlap.step_max = std::max(overlap.step_max, steps.at(1).get<std::int64_t>());
  }
  const HttpRequest request = pass.protocol.other(
      name, concat("some of the steps from ", overlap.step_min, " to ", overlap.step_max,
                   " were logged again; of two values at one step, the later one counts"));
  co_await pass.client.call(request);
  pass.ledger.record({{name, store::dump({overlap.step_min, overlap.step_max})}});
}

}  // namespace

Delivery::Delivery(Client& client, store::Path folder, DeliveryOptions options)
    : client_(&client),
      folder_(std::move(folder)),
      options_(std::move(options)),
      protocol_(client.destination(), folder_.filename()) {}

Amount Delivery::outstanding(store::Experiment& experiment) const {
  const LedgerState& state = ledger_->state();
  Amount amount = Errands(experiment, state, options_.checkpoints).amount();
  amount.points = Backlog(experiment, state).due_points;
  amount.details += is_state_due(experiment, state) ? 1U : 0U;
  return amount;
}

bool Delivery::is_heartbeat_due(const store::Experiment& experiment) const {
  return experiment.state() == State::running &&
         (!last_heartbeat_ || client_->network().now() - *last_heartbeat_ >= heartbeat_interval);
}

Task<Report> Delivery::deliver() {
  Report report{.key = folder_.filename()};
  std::optional<store::Experiment> experiment;
  bool broke_off = true;
  try {
    experiment.emplace(folder_);
    if (!ledger_ || !ledger_->has_claim()) {
      ledger_ = std::make_unique<Ledger>(*experiment, client_->destination().id);
    }
    co_await try_to_deliver(*experiment, report);
    broke_off = false;
  } catch (const Halt& halt) {
    report.halt = halt;
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  try {
    if (experiment && ledger_) {
      report.left = outstanding(*experiment);
      const Errands errands(*experiment, ledger_->state(), options_.checkpoints);
      report.checkpoint_held_back = errands.checkpoint_held_back;
      for (const std::string& problem : errands.problems) report.add_failure(problem);
      for (const std::string& problem : experiment->problems()) report.add_failure(problem);
    }
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  // An uploader that has lost its network must not keep out one that has it.
  if (broke_off) ledger_.reset();
  co_return report;
}

Task<> Delivery::try_to_deliver(store::Experiment& experiment, Report& report) {
  Pass pass{*client_,
            protocol_,
            *ledger_,
            experiment,
            report,
            options_.on_progress,
            outstanding(experiment)};
  if (pass.total.is_empty() && !(options_.is_live && is_heartbeat_due(experiment))) co_return;
  const bool offline = !options_.is_live && experiment.state() != State::running;
  if (!ledger_->has_claim()) {
    // Asked before the claim, so that only an uploader that can reach Comet ever holds it.
    const HttpRequest look_up = protocol_.read_metadata();
    const Answer found = co_await client_->call(look_up);
    const bool has_work = co_await claim(experiment);
    if (!has_work) co_return;
    co_await shake_hands(pass, found.is_accepted(), offline);
    last_heartbeat_.reset();
  }
  co_await send_everything(pass, offline);
  ledger_->keep_alive();
}

Task<bool> Delivery::claim(store::Experiment& experiment) {
  Network& network = client_->network();
  const Duration deadline = network.now() + options_.claim_timeout;
  while (const std::optional<std::string> holder = ledger_->claim()) {
    if (outstanding(experiment).is_empty()) co_return false;
    if (network.now() >= deadline) {
      throw Error(ErrorKind::io,
                  concat("another uploader is at work on it: ", store::printable(*holder)));
    }
    co_await Pause(network, 250ms);
    client_->throw_if_halted();
  }
  co_return true;
}

Task<> Delivery::send_everything(Pass& pass, bool offline) {
  const store::Experiment& experiment = pass.experiment;
  const bool opens = !last_heartbeat_ && has_ended(experiment);
  const bool resumes =
      experiment.state() == State::running && is_state_due(experiment, ledger_->state());
  if (opens || resumes || is_heartbeat_due(experiment)) {
    co_await send_heartbeat(pass, offline);
    last_heartbeat_ = client_->network().now();
  }
  const Errands errands(pass.experiment, ledger_->state(), options_.checkpoints);
  co_await send_errands(pass, errands.details);
  if (ledger_->state().item(read_back_item) == "due") {
    co_await find_delivered_points(pass);
    ledger_->record({{read_back_item, ""}});
    pass.total.points = Backlog(pass.experiment, ledger_->state()).due_points;
  }
  co_await send_backlog(pass);
  co_await send_errands(pass, errands.files);
  if (has_ended(experiment) && is_state_due(experiment, ledger_->state()))
    co_await send_end(pass, offline);
}

Task<> Delivery::send_backlog(const Pass& pass) const {
  for (int fruitless_rounds = 0; fruitless_rounds < fruitless_rounds_max;) {
    const std::uint64_t before = pass.report.acknowledged.points;
    co_await settle_doubts(pass, options_.settle_timeout);
    const Backlog backlog(pass.experiment, ledger_->state());
    ledger_->record(Fate::acknowledged, backlog.twins);
    if (backlog.overlap.points > 0) co_await note_overlap_on_comet(pass, backlog.overlap);
    pass.report.overlapping_points =
        std::max(pass.report.overlapping_points, backlog.overlap.points);
    co_await send_points(pass, backlog.due);
    if (ledger_->state().doubts().empty()) co_return;
    fruitless_rounds = pass.report.acknowledged.points == before ? fruitless_rounds + 1 : 0;
  }
  pass.report.add_failure("Comet keeps failing on batches of points, without saying what it kept");
}

}  // namespace waypost::uploader
