#include "uploader/sync/experiment_sync.hpp"

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/index/change_hints.hpp"
#include "store/read/labels.hpp"
#include "store/read/metadata.hpp"
#include "uploader/plan/routing.hpp"
#include "uploader/plan/run_state.hpp"
#include "uploader/plan/upload_plan.hpp"
#include "uploader/sync/artifact_sender.hpp"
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

/// How often a long pass shows other uploaders that it is alive.
constexpr Duration keep_alive_interval = 10s;
/// How often what the server refused is offered again while a run is followed.
constexpr Duration retry_interval = 5min;
constexpr int fruitless_rounds_max = 3;

/// A server cannot delete, so a second run under one key would put its parameters over both curves.
void refuse_to_mix_runs(const SyncContext& sync) {
  const store::History& history = sync.experiment.history();
  if (sync.options.joins || history.restarts.empty()) return;
  std::set<std::size_t> on_server;
  for (const auto& [series, attempts] : sync.state().all_with(&LedgerState::Points::acknowledged)) {
    for (const auto& [id, records] : attempts) {
      const store::Attempt* const attempt = history.find_attempt(id);
      if (attempt != nullptr && attempt->is_superseded && series != output_series() &&
          !records.empty())
        on_server.insert(attempt->launch_order);
    }
  }
  const store::Metadata metadata(history);
  for (const auto& [name, values] : metadata.unused_parameters) {
    const auto current = metadata.parameters.find(name);
    for (const store::ParameterValue& earlier : values) {
      if (current == metadata.parameters.end() || current->second.back().value == earlier.value ||
          !on_server.contains(history.attempts[earlier.attempt].launch_order) ||
          earlier.extras.value("source", Json()) == "auto-logged") {
        continue;
      }
      throw Error(
          ErrorKind::invalid,
          concat(sync.server.name, " has an earlier run under this key, with another ",
                 store::in_quotes(name),
                 ", and cannot delete its points; delete that experiment on ", sync.server.name,
                 " and upload with --verify, or mix the two with --join"));
    }
  }
}

Task<> find_what_peers_sent(const SyncContext& sync) {
  if (sync.state().peer_watermark() == 0) co_return;
  co_await find_delivered_points(sync);
  co_await find_delivered_output(sync);
  co_await find_delivered_files(sync);
  if (sync.state().peer_sent_recently()) sync.ledger.record({{ledger_key::peer_sent_recently, ""}});
}

/// Makes rejected points and output due again, unless that is too soon or of no use.
void offer_rejected_again(const SyncContext& sync) {
  PointSet rejected = sync.state().all_with(&LedgerState::Points::rejected);
  std::erase_if(rejected, [&](const auto& series) {
    const std::string key = refusal_key(series.first);
    return sync.refusals.contains(key) || is_refused(key, sync.state());
  });
  sync.ledger.record(DeliveryStatus::unsent, rejected);
}

/// Clears the server's mark of throttling if this ledger caused it, and has since sent all that was
/// turned away. Any other mark may mean lost data, so it is passed on.
Task<> check_throttling(const SyncContext& sync) {
  const RunLookup lookup = co_await sync.destination.look_up();
  bool is_marked = lookup.throttle_message.has_value();
  if (sync.state().has(ledger_key::was_slowed) && has_ended(sync.experiment) &&
      sync.refusals.empty()) {
    if (is_marked) is_marked = !co_await sync.destination.clear_throttle();
    sync.ledger.record({{ledger_key::was_slowed, ""}});
  }
  if (!is_marked) co_return;
  sync.report.notes.push_back(
      concat(sync.server.name, " has throttled it, and may have dropped some of its data (",
             lookup.throttle_message.value_or(""), ")",
             sync.options.verifies ? "" : "; `waypost upload --verify` sends whatever is missing"));
}

/// Whether no program has logged yet, and one may. A watcher can come between the creation of an
/// experiment and its first record.
bool is_waiting_for_program(const store::Experiment& experiment, bool is_watching) {
  if (!experiment.attempts().empty())
    return experiment.has_only_wrappers() && experiment.state() == State::running;
  return is_watching && experiment.problems().empty() &&
         std::chrono::abs(store::age_of(experiment.creation().created_ms)) < 1min;
}

void end_pass(Ledger& ledger, Report& report) {
  if (std::optional<std::string> note = ledger.end_pass()) report.notes.push_back(std::move(*note));
}

}  // namespace

ExperimentSync::ExperimentSync(Client& client, const TrackingServer& server, Path folder,
                               DeliveryOptions options)
    : client_(&client),
      server_(&server),
      folder_(std::move(folder)),
      options_(std::move(options)),
      destination_(server.destination(client, folder_.filename())),
      was_live_(options_.is_beside_run),
      point_limiter_(server.limits.live_items_a_minute),
      output_limiter_(server.limits.live_items_a_minute) {}

void ExperimentSync::update_report(store::Experiment& experiment, Report& report) const {
  plan_upload(experiment, ledger_->state(), *server_, options_, report);
  if (!filter_) return;
  for (std::string& line : report.deferred) line = filter_->redact_name(std::move(line));
}

bool ExperimentSync::is_heartbeat_due(const store::Experiment& experiment) const {
  return experiment.state() == State::running && may_set_state(experiment, ledger_->state()) &&
         client_->network().now() >= next_heartbeat();
}

Duration ExperimentSync::next_heartbeat() const {
  // A heartbeat may have to wait for a pass or a connection, so it is due a little early.
  return last_heartbeat_ ? *last_heartbeat_ + (destination_->info().heartbeat_interval * 4 / 5)
                         : 0s;
}

Duration ExperimentSync::pause_max() const { return destination_->info().heartbeat_interval / 5; }

bool ExperimentSync::follows(const store::Experiment& experiment) const {
  return options_.is_live && !is_last_pass_ && experiment.state() == State::running;
}

bool ExperimentSync::has_work(const store::Experiment& experiment, const Report& report) const {
  if (!report.left.is_empty() || options_.verifies) return true;
  if (!is_connected_ && is_placement_in_doubt(ledger_->state(), options_)) return true;
  if (!follows(experiment)) return remote_lease_.is_following();
  return is_heartbeat_due(experiment) || remote_lease_.needs_renewal(client_->network().now());
}

Task<Report> ExperimentSync::deliver() {
  Report report = co_await make_pass();
  // A follower keeps many experiments, and must not hold descriptors for each.
  if (experiment_) experiment_->segments().close_files();
  // A viewer shows the upload's status, and reads a running experiment anyway.
  const bool has_written = !report.acknowledged.is_empty() || (ledger_ && ledger_->has_lease());
  if (has_written && !report.is_running) store::leave_change_hint(folder_);
  co_return report;
}

void ExperimentSync::read_experiment() {
  store::refresh_or_open(experiment_, folder_);
  // The last pass checks and reports every file again.
  if (!follows(*experiment_)) options_.settled_files = {};
}

Task<Report> ExperimentSync::make_pass() {
  Report report{.label = store::experiment_label("", folder_.filename().native()),
                .server = server_->name};
  std::optional<store::Experiment>& experiment = experiment_;
  bool broke_off = true;
  try {
    read_experiment();
    report.is_left_out = belongs_elsewhere(*experiment, options_);
    if (report.is_left_out) co_return report;
    report.label = store::experiment_label(*experiment);
    if (experiment->is_disabled()) {
      report.is_running = experiment->state() == State::running;
      report.has_ended = has_ended(*experiment);
      co_return report;
    }
    if (experiment->state() != State::running || client_->network().now() >= next_retry_) {
      refusals_.clear();
      next_retry_ = client_->network().now() + retry_interval;
    }
    if (is_waiting_for_program(*experiment, options_.is_live && !is_last_pass_)) {
      report.is_running = true;
      report.left.details = 1;
      report.deferred.emplace_back(
          "the upload waits until the program logs or ends, since the program may still choose a "
          "key or a project");
      co_return report;
    }
    if (!ledger_ || !ledger_->has_lease()) {
      ledger_ = std::make_unique<Ledger>(*experiment, server_->id);
      is_connected_ = false;
      options_.settled_files = {};
    }
    update_report(*experiment, report);
    if (!has_work(*experiment, report)) {
      end_pass(*ledger_, report);
      co_return report;
    }
    options_.on_progress(report.left, {});
    co_await try_to_deliver(*experiment, report);
    if (std::exchange(is_misplaced_, false)) co_return report;
    broke_off = false;
  } catch (const RemoteLeaseHeld& held) {
    report.has_other_uploader = true;
    report.add_failure(held.what());
    is_connected_ = broke_off = false;
  } catch (const UploadAborted& aborted) {
    report.aborted = aborted;
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  try {
    if (ledger_) end_pass(*ledger_, report);
    if (experiment && ledger_) update_report(*experiment, report);
    if (!broke_off && follows(*experiment) && report.left.files == 0 && report.failures.empty() &&
        !is_still_starting(*experiment)) {
      settle_logged_files(*experiment, options_.settled_files);
    }
  } catch (const std::exception& error) {
    report.add_failure(error.what());
  }
  for (const auto& [id, reason] : refusals_) report.add_failure(reason);
  std::ranges::move(destination_->take_notes(), std::back_inserter(report.notes));
  // An uploader that has lost its network must not keep out one that has it.
  if (broke_off) ledger_.reset();
  co_return report;
}

Task<> ExperimentSync::try_to_deliver(store::Experiment& experiment, Report& report) {
  if (!filter_) filter_ = outbound_filter_for(experiment, options_.sends_secrets);
  filter_->learn_from(experiment);
  filter_->mask_text_of(experiment);
  const SyncContext sync{*client_, *server_, *destination_, *ledger_, experiment,
                         *filter_, report,   options_,      refusals_};
  // A run that was followed to its end stays live, unless the rest would take minutes.
  const bool is_over = experiment.state() != State::running;
  const Duration now = client_->network().now();
  const bool is_behind = report.left.points > point_limiter_.allowance(now) ||
                         report.left.output > output_limiter_.allowance(now);
  const bool was_offline = std::exchange(is_offline_, is_over && (!was_live_ || is_behind));
  was_live_ = was_live_ || !is_over;
  if (was_offline != is_offline_) last_heartbeat_.reset();
  if (ledger_->has_lease()) ledger_->check_lease();
  if (is_connected_) {
    co_await check_remote_lease(sync);
  } else {
    is_connected_ = co_await connect(sync);
    if (!is_connected_) co_return;
  }
  refuse_to_mix_runs(sync);
  sync.record_own_watermarks();
  co_await send_everything(sync);
}

Task<bool> ExperimentSync::connect(const SyncContext& sync) {
  // This comes before the ledger's lease, so that only an uploader that can reach the server ever
  // holds that.
  const RunLookup lookup = co_await destination_->look_up();
  waits_seen_ = client_->waits();
  was_throttled_ = lookup.throttle_message.has_value();
  is_misplaced_ = lookup.placement &&
                  !accept_placement(*lookup.placement, sync.experiment, options_, sync.report);
  if (is_misplaced_) co_return false;
  const bool is_acquired = co_await acquire_ledger(sync.experiment, sync.report);
  if (!is_acquired) co_return false;
  // A lease that outlived a broken pass is kept until its release, which says what was delivered.
  RegistrationOptions registration{.is_offline = is_offline_};
  if (follows(sync.experiment) || remote_lease_.is_following())
    registration.following = Following::yes;
  if (options_.lease_timeout > 0s && !follows(sync.experiment))
    registration.wait = RemoteLease::Wait::in_this_call;
  const bool is_new = co_await create_or_join(sync, remote_lease_, lookup, registration);
  may_be_behind_peers_ = !is_new || sync.state().peer_watermark() > 0;
  last_heartbeat_.reset();
  co_return true;
}

Task<> ExperimentSync::check_remote_lease(const SyncContext& sync) {
  const bool has_peer_stamped = co_await remote_lease_.peer_has_stamped(sync);
  may_be_behind_peers_ = may_be_behind_peers_ || has_peer_stamped;
  // The stamp comes before the reading back, so that the peer sees it meanwhile.
  if (has_peer_stamped || !remote_lease_.is_following() ||
      remote_lease_.needs_renewal(sync.network().now()))
    co_await remote_lease_.take(sync, Following::yes);
}

Task<bool> ExperimentSync::acquire_ledger(store::Experiment& experiment, Report& report) {
  Network& network = client_->network();
  Duration deadline = network.now() + options_.lease_timeout;
  while (const std::optional<std::string> holder = ledger_->acquire_lease()) {
    const UploadCounts left_before = report.left;
    update_report(experiment, report);
    if (report.left.is_empty() && !options_.verifies) co_return false;
    if (report.left != left_before) deadline = network.now() + options_.lease_timeout;
    if (network.now() >= deadline) {
      report.has_other_uploader = true;
      throw Error(ErrorKind::io, concat("another uploader is already sending it: ",
                                        store::escape_controls(*holder)));
    }
    co_await Sleep(network, 250ms);
    client_->throw_if_aborted();
  }
  // The last holder may have let go since the ledger was first read.
  update_report(experiment, report);
  if (options_.is_live || has_work(experiment, report)) co_return true;
  ledger_->release();
  co_return false;
}

Task<> ExperimentSync::beat(const SyncContext& sync) {
  last_heartbeat_ = client_->network().now();
  co_await send_heartbeat(sync, is_offline_);
}

Task<> ExperimentSync::keep_beating(const SyncContext& sync, const bool& is_done, Wakeup& wakeup) {
  Network& network = sync.network();
  for (Duration next_renewal = network.now() + keep_alive_interval;
       !is_done && !network.is_interrupted();) {
    co_await Sleep(network, std::min(pause_max(), next_renewal - network.now()), &wakeup);
    if (is_done) co_return;
    if (is_heartbeat_due(sync.experiment)) co_await beat(sync);
    if (network.now() < next_renewal) continue;
    next_renewal = network.now() + keep_alive_interval;
    ledger_->keep_alive();
    if (!sync.report.is_running) store::leave_change_hint(folder_);
    co_await remote_lease_.renew(sync);
  }
}

Task<> ExperimentSync::send_everything(const SyncContext& sync) {
  const store::Experiment& experiment = sync.experiment;
  const bool has_news = !sync.report.left.is_empty();
  // A run that has ended shows as running while its data arrives, and so does one that resumes.
  const bool opens = !last_heartbeat_ && has_news && has_ended(experiment) &&
                     may_set_state(experiment, sync.state());
  const bool resumes =
      experiment.state() == State::running && is_state_due(experiment, sync.state());
  if (opens || resumes || is_heartbeat_due(experiment)) {
    co_await beat(sync);
    if (options_.is_live) ledger_->keep_alive();
  }
  bool is_done = false;
  Wakeup wakeup;
  const Task<> heartbeats = keep_beating(sync, is_done, wakeup);
  heartbeats.start();
  // The heartbeat task refers to this frame, so it must end before an exception may leave.
  std::exception_ptr failure;
  try {
    co_await send_data(sync);
  } catch (...) {
    failure = std::current_exception();
  }
  is_done = true;
  wakeup.wake();
  co_await heartbeats;
  if (failure) std::rethrow_exception(failure);
  // A run gives its uploader little time, and the release may have to wait for the server.
  if (options_.is_beside_run) co_await send_end_if_due(sync, is_offline_);
  if (!follows(experiment)) co_await remote_lease_.release(sync);
  co_await send_end_if_due(sync, is_offline_);
  record_slowing(sync);
  if (server_->marks_throttled && (has_ended(experiment) || options_.verifies))
    co_await check_throttling(sync);
}

void ExperimentSync::record_slowing(const SyncContext& sync) {
  const bool has_waited = std::exchange(waits_seen_, client_->waits()) != client_->waits();
  if (has_waited && server_->marks_throttled && !was_throttled_)
    sync.ledger.record({{ledger_key::was_slowed, "yes"}});
}

Task<> ExperimentSync::catch_up_with_peers(const SyncContext& sync) {
  co_await find_what_peers_sent(sync);
  // Of two uploaders that join at once, the one whose stamp came first lets the other go ahead.
  const bool has_peer_stamped = co_await remote_lease_.peer_has_stamped(sync);
  if (has_peer_stamped) {
    if (remote_lease_.is_following()) co_await remote_lease_.take(sync, Following::yes);
    co_await find_what_peers_sent(sync);
    if (!remote_lease_.is_following()) co_await remote_lease_.take(sync, Following::no);
  }
  // If the server had everything, the peer may have seen more of the run than this copy has, so the
  // next pass must read back again.
  may_be_behind_peers_ =
      options_.is_live && sync.experiment.last_seen_ms() <= sync.state().peer_watermark() &&
      sync.pending_points().due_points == 0 && count_due_output(sync.experiment, sync.state()) == 0;
}

Task<> ExperimentSync::send_data(const SyncContext& sync) {
  if (may_be_behind_peers_) co_await catch_up_with_peers(sync);
  Verification verification(sync);
  if (options_.verifies) {
    co_await reconcile_in_doubt(sync);
    co_await verification.compare();
  }
  offer_rejected_again(sync);
  // What must wait for a rate holds up nothing else, and has its turn in a later round.
  for (bool goes_on = true; goes_on;) {
    sync.resume_at.reset();
    co_await send_due_metadata(sync);
    co_await send_pending_points(sync);
    co_await send_output(sync, is_offline_ ? unlimited_ : output_limiter_);
    co_await send_files(sync);
    co_await send_artifacts(sync);
    goes_on = co_await wait_for_deferred(sync);
  }
  if (options_.verifies) co_await verification.confirm();
}

Task<bool> ExperimentSync::wait_for_deferred(const SyncContext& sync) {
  if (!sync.resume_at) co_return false;
  const Duration now = sync.network().now();
  record_slowing(sync);
  client_->throw_if_aborted();
  const bool is_paced =
      !is_offline_ && std::min(point_limiter_.allowance(now), output_limiter_.allowance(now)) == 0;
  if (is_paced && !std::exchange(has_reported_limit_, true)) {
    options_.on_notice(concat(sync.report.label, ": ", server_->name, " takes ",
                              store::pluralize(sync.server.limits.live_items_a_minute, "point"),
                              " a minute of a run that is still going, so the rest has to wait"));
  }
  const bool is_running = sync.experiment.state() == State::running;
  if (options_.is_live && is_running) co_return false;
  // The run may stop its uploader before the wait is over, and would then seem alive for ever.
  if (options_.is_beside_run) co_await send_end_if_due(sync, is_offline_);
  co_await Sleep(sync.network(), *sync.resume_at - sync.network().now());
  client_->throw_if_aborted();
  if (is_paced) co_await remote_lease_.renew(sync);
  if (is_paced && (!is_running || store::Experiment(folder_).state() != State::running)) {
    is_offline_ = true;
    co_await beat(sync);
  }
  co_return true;
}

Task<> ExperimentSync::send_pending_points(const SyncContext& sync) {
  // Each round settles the doubts that the round before it left, and sends what is then due.
  for (int fruitless_rounds = 0; fruitless_rounds < fruitless_rounds_max;) {
    const std::uint64_t before = sync.report.acknowledged.points;
    co_await reconcile_in_doubt(sync);
    const PendingPoints pending = sync.pending_points();
    ledger_->record(DeliveryStatus::acknowledged, pending.duplicates);
    if (const std::optional<MetadataItem> note = due_overlap_note(pending.overlap, sync.state())) {
      const std::vector<MetadataItem> notes(1, *note);
      co_await send_metadata(sync, notes);
    }
    if (pending.due_points + pending.thinned_points == 0 && sync.experiment.problems().empty())
      remote_lease_.mark_all_delivered(sync.experiment);
    if (pending.verifiable.empty() && pending.past_thinning_limit.empty()) co_return;
    const PointSet& due =
        pending.verifiable.empty() ? pending.past_thinning_limit : pending.verifiable;
    RateLimiter& limiter = is_offline_ ? unlimited_ : point_limiter_;
    const bool is_all_sent = co_await send_points(sync, due, limiter);
    if (!is_all_sent) co_return;
    const bool is_stuck = sync.report.acknowledged.points == before;
    fruitless_rounds = is_stuck ? fruitless_rounds + 1 : 0;
  }
  sync.report.add_failure(server_->name +
                          " keeps failing on batches of points, without saying what it kept");
}

}  // namespace waypost::uploader
