#include "uploader/sync/experiment_sync.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/read/metadata.hpp"
#include "uploader/comet/read_api.hpp"
#include "uploader/ledger/precedence.hpp"
#include "uploader/plan/dry_run.hpp"
#include "uploader/plan/pending_output.hpp"
#include "uploader/plan/routing.hpp"
#include "uploader/sync/file_sender.hpp"
#include "uploader/sync/metadata_sender.hpp"
#include "uploader/sync/output_sender.hpp"
#include "uploader/sync/point_sender.hpp"
#include "uploader/sync/reconcile.hpp"
#include "uploader/sync/reconcile_output.hpp"
#include "uploader/sync/registration.hpp"
#include "uploader/sync/state_sender.hpp"
#include "uploader/sync/verification.hpp"

namespace waypost::uploader {
namespace {

using namespace std::chrono_literals;
using store::concat;

constexpr Duration heartbeat_interval = 10s;
/// For what Comet refused, while a run is followed.
constexpr Duration retry_interval = 5min;
constexpr int fruitless_rounds_max = 3;

/// An outdated copy adds only what Comet has nothing of.
Task<> send_due_details(const SyncContext& pass) {
  std::vector<MetadataItem> due = due_details(pass.experiment, pass.state());
  if (is_outdated(pass.experiment, pass.state())) {
    const std::vector<std::optional<bool>> found =
        co_await find_details(pass.client, pass.protocol, due);
    LedgerValues on_comet;
    for (std::size_t index = 0; index < due.size(); ++index) {
      const MetadataItem& detail = due[index];
      if (found[index] != true) continue;
      on_comet[detail.id()] =
          detail.kind == MetadataItem::Kind::tags ? detail.fingerprint() : "another copy's";
    }
    pass.ledger.record(on_comet);
    due = due_details(pass.experiment, pass.state());
  }
  co_await send_details(pass, std::move(due));
}

/// Comet cannot delete, so a second run under one key would put its parameters over both curves.
void refuse_to_mix_runs(const SyncContext& pass) {
  const store::History& history = pass.experiment.history();
  if (pass.options.joins || history.restarts.empty()) return;
  std::set<std::size_t> on_comet;
  for (const auto& [series, attempts] : pass.state().all_with(&LedgerState::Points::acknowledged)) {
    for (const auto& [id, records] : attempts) {
      const store::Attempt* const attempt = history.find_attempt(id);
      if (attempt != nullptr && attempt->is_superseded && series != output_series() &&
          !records.empty())
        on_comet.insert(attempt->launch_order);
    }
  }
  const store::Metadata metadata(history);
  for (const auto& [name, values] : metadata.unused_parameters) {
    const auto current = metadata.parameters.find(name);
    for (const store::ParameterValue& earlier : values) {
      if (current == metadata.parameters.end() || current->second.back().value == earlier.value ||
          !on_comet.contains(history.attempts[earlier.attempt].launch_order) ||
          earlier.extras.value("source", store::Json()) == "auto-logged") {
        continue;
      }
      throw Error(
          ErrorKind::invalid,
          concat("Comet has an earlier run under this key, with another ", store::in_quotes(name),
                 ", and cannot delete its points; delete that experiment on Comet and upload with "
                 "--verify, or mix the two with --join"));
    }
  }
}

Task<> find_what_others_sent(const SyncContext& pass) {
  if (pass.state().number(item::foreign_reach) == 0) co_return;
  co_await find_delivered_points(pass);
  co_await find_delivered_output(pass);
  co_await find_delivered_files(pass);
  if (pass.has_fresh_rival()) pass.ledger.record({{item::foreign_is_fresh, ""}});
}

}  // namespace

ExperimentSync::ExperimentSync(Client& client, store::Path folder, DeliveryOptions options)
    : client_(&client),
      folder_(std::move(folder)),
      options_(std::move(options)),
      protocol_(client.destination(), folder_.filename()),
      was_live_(options_.is_beside_run),
      point_pace_(client.destination().quotas.live_items_a_minute),
      output_pace_(client.destination().quotas.live_items_a_minute) {}

bool ExperimentSync::is_heartbeat_due(const store::Experiment& experiment) const {
  return experiment.state() == State::running && speaks_for_state(experiment, ledger_->state()) &&
         (!last_heartbeat_ || client_->network().now() - *last_heartbeat_ >= heartbeat_interval);
}

bool ExperimentSync::follows(const store::Experiment& experiment) const {
  return options_.is_live && !is_last_pass_ && experiment.state() == State::running;
}

bool ExperimentSync::has_business(const store::Experiment& experiment, const Report& report) const {
  if (!report.left.is_empty() || options_.verifies) return true;
  if (!is_connected_ && is_placement_in_doubt(ledger_->state(), options_)) return true;
  if (!follows(experiment)) return lease_.is_following();
  return is_heartbeat_due(experiment) || lease_.needs_renewal(client_->network().now());
}

Task<Report> ExperimentSync::deliver() {
  const CometServer& destination = client_->destination();
  Report report{.key = folder_.filename()};
  std::optional<store::Experiment> experiment;
  bool broke_off = true;
  try {
    experiment.emplace(folder_);
    report.is_left_out = belongs_elsewhere(*experiment, options_);
    if (report.is_left_out) co_return report;
    if (experiment->is_disabled()) {
      report.is_running = experiment->state() == State::running;
      report.has_ended = has_ended(*experiment);
      co_return report;
    }
    if (experiment->state() != State::running || client_->network().now() >= next_retry_) {
      refusals_.clear();
      next_retry_ = client_->network().now() + retry_interval;
    }
    if (experiment->has_only_wrappers() && experiment->state() == State::running) {
      report.is_running = true;
      report.left.details = 1;
      report.held_back.emplace_back(
          "it waits until its program logs or ends, since that may yet name a key or a project");
      co_return report;
    }
    if (!ledger_ || !ledger_->has_claim()) {
      ledger_ = std::make_unique<Ledger>(*experiment, destination.id);
      is_connected_ = false;
    }
    plan_upload(*experiment, ledger_->state(), destination, options_, report);
    if (!has_business(*experiment, report)) co_return report;
    if (options_.on_progress) options_.on_progress(report.left, {});
    co_await try_to_deliver(*experiment, report);
    if (std::exchange(is_misplaced_, false)) co_return report;
    broke_off = false;
  } catch (const LeaseHeld& held) {
    report.is_anothers = true;
    report.add_failure(held.what());
    is_connected_ = broke_off = false;
  } catch (const UploadAborted& halt) {
    report.halt = halt;
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  try {
    if (experiment && ledger_)
      plan_upload(*experiment, ledger_->state(), destination, options_, report);
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  for (const auto& [id, reason] : refusals_) report.add_failure(reason);
  // An uploader that has lost its network must not keep out one that has it.
  if (broke_off) ledger_.reset();
  co_return report;
}

Task<> ExperimentSync::try_to_deliver(store::Experiment& experiment, Report& report) {
  if (!filter_) filter_ = gate_for(experiment, options_.sends_secrets);
  filter_->learn_from(experiment);
  filter_->mask_text_of(experiment);
  const SyncContext pass{*client_, protocol_, *ledger_, experiment,
                         *filter_, report,    options_, refusals_};
  // A run that was followed to its end stays live, unless the rest would take minutes.
  const bool is_over = experiment.state() != State::running;
  const Duration now = client_->network().now();
  const bool is_behind = report.left.points > point_pace_.allowance(now) ||
                         report.left.output > output_pace_.allowance(now);
  const bool was_offline = std::exchange(is_offline_, is_over && (!was_live_ || is_behind));
  was_live_ = was_live_ || !is_over;
  if (was_offline != is_offline_) last_heartbeat_.reset();
  if (ledger_->has_claim()) ledger_->check_claim();
  if (is_connected_) {
    co_await check_lease(pass);
  } else {
    is_connected_ = co_await connect(pass);
    if (!is_connected_) co_return;
  }
  refuse_to_mix_runs(pass);
  note_newest(pass);
  co_await send_everything(pass);
}

Task<bool> ExperimentSync::connect(const SyncContext& pass) {
  // Asked before the claim, so that only an uploader that can reach Comet ever holds it.
  const HttpRequest look_up = protocol_.read("metadata");
  const RequestResult found = co_await client_->call(look_up);
  const std::optional<Placement> on_comet = Placement::shown_in(found.body);
  is_misplaced_ = on_comet && !accept_placement(*on_comet, pass.experiment, options_, pass.report);
  if (is_misplaced_) co_return false;
  const bool has_work = co_await claim(pass.experiment, pass.report);
  if (!has_work) co_return false;
  // A lease that outlived a broken pass is kept until its release, which says what was delivered.
  const Intent intent{.is_offline = is_offline_,
                      .follows = follows(pass.experiment) || lease_.is_following(),
                      .waits_for_lease = options_.claim_timeout > 0s && !follows(pass.experiment)};
  const bool is_new = co_await shake_hands(pass, lease_, found, intent);
  may_be_behind_others_ = !is_new || pass.state().number(item::foreign_reach) > 0;
  last_heartbeat_.reset();
  co_return true;
}

Task<> ExperimentSync::check_lease(const SyncContext& pass) {
  const bool is_overtaken = co_await lease_.has_been_overtaken(pass);
  may_be_behind_others_ = may_be_behind_others_ || is_overtaken;
  // The marker comes before the reading back, so that the other uploader sees it meanwhile.
  if (is_overtaken || !lease_.is_following() || lease_.needs_renewal(pass.network().now()))
    co_await lease_.take(pass, true);
}

Task<bool> ExperimentSync::claim(store::Experiment& experiment, Report& report) {
  Network& network = client_->network();
  Duration deadline = network.now() + options_.claim_timeout;
  while (const std::optional<std::string> holder = ledger_->claim()) {
    const UploadCounts left_before = report.left;
    plan_upload(experiment, ledger_->state(), client_->destination(), options_, report);
    if (report.left.is_empty() && !options_.verifies) co_return false;
    if (report.left != left_before) deadline = network.now() + options_.claim_timeout;
    if (network.now() >= deadline) {
      report.is_anothers = true;
      throw Error(ErrorKind::io,
                  concat("another uploader is at work on it: ", store::escape_controls(*holder)));
    }
    co_await Sleep(network, 250ms);
    client_->throw_if_halted();
  }
  // The last holder may have let go since the ledger was first read.
  plan_upload(experiment, ledger_->state(), client_->destination(), options_, report);
  if (options_.is_live || has_business(experiment, report)) co_return true;
  ledger_->release();
  co_return false;
}

Task<> ExperimentSync::beat(const SyncContext& pass) {
  last_heartbeat_ = client_->network().now();
  co_await send_heartbeat(pass, is_offline_);
}

Task<> ExperimentSync::keep_beating(const SyncContext& pass, const bool& is_done, Wakeup& wakeup) {
  while (!is_done && !pass.network().is_interrupted()) {
    co_await Sleep(pass.network(), heartbeat_interval, &wakeup);
    if (is_done) co_return;
    ledger_->keep_alive();
    co_await lease_.keep(pass);
    if (is_heartbeat_due(pass.experiment)) co_await beat(pass);
  }
}

Task<> ExperimentSync::send_everything(const SyncContext& pass) {
  const store::Experiment& experiment = pass.experiment;
  const bool has_news = !pass.report.left.is_empty();
  const bool opens = !last_heartbeat_ && has_news && has_ended(experiment) &&
                     speaks_for_state(experiment, pass.state());
  const bool resumes =
      experiment.state() == State::running && is_state_due(experiment, pass.state());
  if (opens || resumes || is_heartbeat_due(experiment)) {
    co_await beat(pass);
    if (options_.is_live) ledger_->keep_alive();
  }
  bool is_done = false;
  Wakeup wakeup;
  const Task<> heartbeats = keep_beating(pass, is_done, wakeup);
  heartbeats.start();
  std::exception_ptr failure;
  try {
    co_await send_data(pass);
  } catch (...) {
    failure = std::current_exception();
  }
  is_done = true;
  wakeup.wake();
  co_await heartbeats;
  if (failure) std::rethrow_exception(failure);
  if (!follows(experiment)) co_await lease_.release(pass);
  if (has_ended(experiment) && is_state_due(experiment, pass.state()))
    co_await send_end(pass, is_offline_);
}

Task<> ExperimentSync::catch_up_with_others(const SyncContext& pass) {
  co_await find_what_others_sent(pass);
  // Of two that join at once, the one whose marker came first lets the other go ahead.
  const bool is_overtaken = co_await lease_.has_been_overtaken(pass);
  if (is_overtaken) {
    if (lease_.is_following()) co_await lease_.take(pass, true);
    co_await find_what_others_sent(pass);
    if (!lease_.is_following()) co_await lease_.take(pass, false);
  }
  // If Comet had everything, the other uploader may have seen more of the run than this one has.
  may_be_behind_others_ =
      options_.is_live &&
      pass.experiment.last_seen_ms() <= pass.state().number(item::foreign_reach) &&
      pass.backlog().due_points == 0 && due_output(pass.experiment, pass.state()).empty();
}

Task<> ExperimentSync::send_data(const SyncContext& pass) {
  if (may_be_behind_others_) co_await catch_up_with_others(pass);
  Verification verification(pass);
  if (options_.verifies) {
    co_await settle_doubts(pass);
    co_await verification.compare();
  }
  co_await send_due_details(pass);
  co_await send_backlog(pass);
  for (bool goes_on = true; goes_on;) {
    RateLimiter& pace = is_offline_ ? no_pace_ : output_pace_;
    const bool is_all_sent = co_await send_output(pass, pace);
    goes_on = false;
    if (!is_all_sent) goes_on = co_await wait_for(pass, pace);
  }
  co_await send_files(pass);
  if (options_.verifies) co_await verification.confirm();
}

Task<bool> ExperimentSync::wait_for(const SyncContext& pass, RateLimiter& pace) {
  if (options_.on_notice && !std::exchange(has_told_of_pace_, true)) {
    options_.on_notice(concat(pass.report.key, ": Comet takes ",
                              store::pluralize(pass.quotas().live_items_a_minute, "point"),
                              " a minute of a run that is still going, so the rest has to wait"));
  }
  if (options_.is_live) co_return false;
  co_await Sleep(pass.network(), pace.wait(pass.network().now()));
  client_->throw_if_halted();
  co_await lease_.keep(pass);
  if (store::Experiment(folder_).state() != State::running) {
    is_offline_ = true;
    co_await beat(pass);
  }
  co_return true;
}

Task<> ExperimentSync::send_backlog(const SyncContext& pass) {
  if (!refusals_.contains(rejected_points_id)) {
    ledger_->record(DeliveryStatus::unsent, pass.state().all_with(&LedgerState::Points::rejected));
  }
  for (int fruitless_rounds = 0; fruitless_rounds < fruitless_rounds_max;) {
    const std::uint64_t before = pass.report.acknowledged.points;
    co_await settle_doubts(pass);
    const PendingPoints backlog = pass.backlog();
    ledger_->record(DeliveryStatus::acknowledged, backlog.twins);
    if (const std::optional<MetadataItem> note = due_overlap_note(backlog.overlap, pass.state())) {
      const std::vector<MetadataItem> notes(1, *note);
      co_await send_details(pass, notes);
    }
    if (backlog.due_points + backlog.thinned_points == 0 && pass.experiment.problems().empty())
      lease_.note_all_delivered(pass.experiment);
    if (backlog.early.empty() && backlog.late.empty()) co_return;
    const PointSet& due = backlog.early.empty() ? backlog.late : backlog.early;
    RateLimiter& pace = is_offline_ ? no_pace_ : point_pace_;
    const bool is_all_sent = co_await send_points(pass, due, pace);
    if (!is_all_sent) {
      const bool goes_on = co_await wait_for(pass, pace);
      if (!goes_on) co_return;
    }
    const bool has_tried = is_all_sent || !pass.state().doubts().empty();
    const bool is_stuck = has_tried && pass.report.acknowledged.points == before;
    fruitless_rounds = is_stuck ? fruitless_rounds + 1 : 0;
  }
  pass.report.add_failure("Comet keeps failing on batches of points, without saying what it kept");
}

}  // namespace waypost::uploader
