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

constexpr Duration heartbeat_interval = 10s;
constexpr int fruitless_rounds_max = 3;

/// A request that keeps failing while the server answers others must not halt the whole upload.
Task<Answer> send_errand(const Pass& pass, const HttpRequest& request) {
  constexpr int tries_max = 5;
  for (int tries = 1;; ++tries) {
    Answer answer = co_await pass.client.call_once(request);
    const bool is_settled = answer.is_accepted() || answer.outcome == Answer::Outcome::refused;
    if (!is_settled) pass.client.throw_if_halted();
    if (is_settled || tries == tries_max) co_return answer;
    // This waits out an outage, which is not the request's fault.
    const HttpRequest probe = pass.protocol.read_metadata();
    co_await pass.client.call(probe);
  }
}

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
    const Answer answer = co_await send_errand(pass, request);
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

}  // namespace

Delivery::Delivery(Client& client, store::Path folder, DeliveryOptions options)
    : client_(&client),
      folder_(std::move(folder)),
      options_(std::move(options)),
      protocol_(client.destination(), folder_.filename()) {}

void Delivery::take_stock(store::Experiment& experiment, Report& report) const {
  const LedgerState& state = ledger_->state();
  const Errands errands(experiment, state, options_.checkpoints);
  const Backlog backlog(experiment, state);
  report.left = errands.amount();
  report.left.points = backlog.due_points;
  report.left.details += overlap_errands(backlog.overlap, state).size();
  report.left.details += is_state_due(experiment, state) ? 1U : 0U;
  report.possible_repeats = possible_repeats(state);
  report.overlapping_points = backlog.overlap.points;
  report.checkpoint_held_back = errands.checkpoint_held_back;
  report.dropped_points = 0;
  for (const store::Attempt& attempt : experiment.attempts())
    report.dropped_points += attempt.dropped_points;
  if (experiment.attempts().empty())
    report.add_failure("it has no records; if this folder is a copy, copy it again");
  for (const std::string& problem : errands.problems) report.add_failure(problem);
  for (const std::string& problem : experiment.problems()) report.add_failure(problem);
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
    take_stock(*experiment, report);
    if (report.left.is_empty() && (!options_.is_live || !is_heartbeat_due(*experiment)))
      co_return report;
    co_await try_to_deliver(*experiment, report);
    broke_off = false;
  } catch (const Halt& halt) {
    report.halt = halt;
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  try {
    if (experiment && ledger_) take_stock(*experiment, report);
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  // An uploader that has lost its network must not keep out one that has it.
  if (broke_off) ledger_.reset();
  co_return report;
}

Task<> Delivery::try_to_deliver(store::Experiment& experiment, Report& report) {
  Pass pass{*client_, protocol_, *ledger_, experiment, report, options_.on_progress, report.left};
  const bool offline = !options_.is_live && experiment.state() != State::running;
  if (!ledger_->has_claim()) {
    // Asked before the claim, so that only an uploader that can reach Comet ever holds it.
    const HttpRequest look_up = protocol_.read_metadata();
    const Answer found = co_await client_->call(look_up);
    const bool has_work = co_await claim(experiment, report);
    if (!has_work) co_return;
    co_await shake_hands(pass, found.is_accepted(), offline);
    last_heartbeat_.reset();
  }
  co_await send_everything(pass, offline);
  ledger_->keep_alive();
}

Task<bool> Delivery::claim(store::Experiment& experiment, Report& report) {
  Network& network = client_->network();
  const Duration deadline = network.now() + options_.claim_timeout;
  while (const std::optional<std::string> holder = ledger_->claim()) {
    take_stock(experiment, report);
    if (report.left.is_empty()) co_return false;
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
  if (const std::string need = ledger_->state().item(read_back_item); !need.empty()) {
    const Duration patience = need == read_back_patiently ? options_.settle_timeout : 0s;
    co_await find_delivered_points(pass, patience);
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
    const std::vector<Errand> notes = overlap_errands(backlog.overlap, ledger_->state());
    co_await send_errands(pass, notes);
    co_await send_points(pass, backlog.due);
    if (ledger_->state().doubts().empty()) co_return;
    fruitless_rounds = pass.report.acknowledged.points == before ? fruitless_rounds + 1 : 0;
  }
  pass.report.add_failure("Comet keeps failing on batches of points, without saying what it kept");
}

}  // namespace waypost::uploader
