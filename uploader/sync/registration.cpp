#include "uploader/sync/registration.hpp"

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "uploader/plan/routing.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

void set_item(Ledger& ledger, const char* id, const std::string& value) {
  ledger.record({{id, value}});
  ledger.sync();
}

[[noreturn]] void halt_for_wrong_address(const SyncContext& pass) {
  throw UploadAborted(
      concat(pass.client.destination().origin, " does not answer as Comet does; check ",
             "COMET_URL_OVERRIDE, which ends in /clientlib/"),
      true);
}

void check_address(const SyncContext& pass, const RequestResult& answer) {
  if ((answer.status == 404 || answer.status == 405) && answer.code == 0)
    halt_for_wrong_address(pass);
}

void accept(const SyncContext& pass, const RequestResult& answer) {
  if (!pass.protocol.accept_handshake(answer.body)) halt_for_wrong_address(pass);
  pass.report.web_address = pass.protocol.terms().web_address;
}

/// Returns whether the key was free. If not, the ledger tells whether it may be ours all the same.
Task<bool> try_to_register(const SyncContext& pass, bool offline) {
  const Placement placement =
      placement_for_new(pass.experiment, pass.client.destination(), pass.options);
  const HttpRequest request =
      pass.protocol.add_run(placement.project, placement.workspace, offline);
  bool may_be_ours = pass.ledger.state().item(item::registration) == registration_in_doubt;
  set_item(pass.ledger, item::registration, registration_in_doubt);
  RequestResult answer = co_await pass.client.call_once(request);
  if (answer.outcome == RequestResult::Outcome::unknown) {
    may_be_ours = true;
    answer = co_await pass.client.call(request);
  }
  if (answer.is_accepted()) {
    accept(pass, answer);
    co_return true;
  }
  if (!may_be_ours) set_item(pass.ledger, item::registration, "");
  pass.client.throw_if_halted();
  check_address(pass, answer);
  if (answer.code == key_exists_code) co_return false;
  throw Error(ErrorKind::invalid,
              concat("Comet would not create the experiment (", answer.reason,
                     "); upload it by its key with --workspace or --project to send it elsewhere"));
}

/// Two experiments that were created apart under one key, and for different projects, are most
/// likely two runs. Joining would show this one to the readers of the other's project.
void refuse_other_project(const SyncContext& pass, const Placement& on_comet, bool is_unrelated) {
  const Placement meant = is_unrelated
                              ? pass.options.placement.or_else(Placement::named_by(pass.experiment))
                              : pass.options.placement;
  if (meant.is_met_by(on_comet)) return;
  throw Error(
      ErrorKind::exists,
      concat("it is meant for ", describe(meant), ", but Comet has its key in ", describe(on_comet),
             "; upload with --join alone to add it there, or else rename its folder in a "
             "store to a new key"));
}

/// `has_just_begun` says that the experiment appeared on Comet after `look_up`.
Task<> join(const SyncContext& pass, RequestResult look_up, const UploaderStamp& marker,
            bool has_just_begun) {
  const store::CreationRecord& origin = pass.experiment.origin();
  const std::string registration = pass.ledger.state().item(item::registration);
  const bool is_ours = registration == registration_in_doubt ||
                       (!marker.text.empty() && marker.token == origin.token);
  if (origin.mode == Mode::create && registration.empty() && !is_ours && !pass.options.joins) {
    throw Error(ErrorKind::exists,
                "it was started with mode create, and another experiment on Comet has its key; "
                "upload with --join if they are one run, or else rename its folder in a store to a "
                "new key");
  }
  if (has_just_begun) {
    const HttpRequest again = pass.protocol.read("metadata");
    look_up = co_await pass.client.call(again);
  }
  const std::optional<Placement> on_comet = Placement::shown_in(look_up.body);
  if (on_comet) {
    refuse_other_project(
        pass, *on_comet,
        registration.empty() && !is_ours && origin.mode != Mode::get && !pass.options.joins);
  }
  const HttpRequest request = pass.protocol.get_run();
  const RequestResult answer = co_await pass.client.call(request);
  check_address(pass, answer);
  if (!answer.is_accepted()) {
    const bool was_joined = pass.state().is_registered();
    throw Error(
        ErrorKind::not_found,
        concat(origin.mode == Mode::get && !was_joined ? "it was started with mode get, and " : "",
               "Comet has no experiment with its key that this API key may write to (",
               answer.reason, ")",
               was_joined ? "; if it was deleted there, --verify sends a whole copy anew"
                          : "; upload its earlier part first, or add --join to create it"));
  }
  accept(pass, answer);
  if (on_comet) {
    pass.ledger.record(on_comet->items());
  } else if (!pass.options.placement.is_met_by(
                 Placement::recorded_in(pass.state()).value_or(Placement()))) {
    throw Error(ErrorKind::io,
                concat("Comet has it already, and does not say in which project (", look_up.reason,
                       "); upload it without --project and --workspace to add to it where it is"));
  }
  Lease::note_marker(pass, marker, has_just_begun && registration != registration_in_doubt);
  if (!pass.state().is_registered()) {
    pass.ledger.record({{item::registration, is_ours ? registered_by_us : registered_by_another}});
  }
}

/// For an experiment that was deleted on Comet, or a server that was set up anew.
void forget_everything(const SyncContext& pass) {
  pass.ledger.record(DeliveryStatus::lost,
                     pass.state().all_with(&LedgerState::Points::acknowledged));
  pass.ledger.record(DeliveryStatus::unsent, pass.state().all_with(&LedgerState::Points::in_doubt));
  LedgerValues items = pass.state().items();
  for (auto& [id, value] : items) value.clear();
  items[item::taken_back] = std::to_string(store::now_ms());
  pass.ledger.record(items);
}

}  // namespace

Task<bool> shake_hands(const SyncContext& pass, Lease& lease, const RequestResult& look_up,
                       Intent intent) {
  const bool was_registered = pass.state().is_registered();
  const bool may_register =
      was_registered
          ? pass.options.verifies && look_up.says_absent() && pass.experiment.omitted_records() == 0
          : !look_up.is_accepted() &&
                (pass.experiment.origin().mode != Mode::get || pass.options.joins);
  bool is_new = false;
  if (may_register) is_new = co_await try_to_register(pass, intent.is_offline);
  Duration looked_at = pass.network().now();
  if (is_new) {
    if (was_registered) forget_everything(pass);
    LedgerValues items =
        placement_for_new(pass.experiment, pass.client.destination(), pass.options).items();
    items[item::registration] = registered_by_us;
    pass.ledger.record(items);
  } else {
    const UploaderStamp marker = co_await lease.await_vacancy(pass, intent.waits_for_lease);
    looked_at = pass.network().now();
    co_await join(pass, look_up, marker, may_register);
  }
  if (intent.follows) {
    co_await lease.begin_following(pass, looked_at, is_new);
  } else {
    co_await lease.take(pass, false);
  }
  if (is_new && intent.is_offline) {
    const HttpRequest request = pass.protocol.other("offline_experiment", true);
    co_await pass.client.call(request);
  }
  co_return is_new;
}

}  // namespace waypost::uploader
