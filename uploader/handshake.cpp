#include "uploader/handshake.hpp"

#include <algorithm>

#include "store/clock.hpp"
#include "store/text.hpp"
#include "uploader/marker.hpp"
#include "uploader/run_state.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// Recorded before the request, so that a key taken by a request with no answer is known as ours.
constexpr const char* registration_in_doubt = "in doubt";

void set_item(Ledger& ledger, const char* id, const std::string& value) {
  ledger.record({{id, value}});
  ledger.sync();
}

[[noreturn]] void halt_for_wrong_address(const Pass& pass) {
  throw Halt(concat(pass.client.destination().origin, " does not answer as Comet does; check ",
                    "COMET_URL_OVERRIDE, which ends in /clientlib/"),
             true);
}

void check_address(const Pass& pass, const Answer& answer) {
  if ((answer.status == 404 || answer.status == 405) && answer.code == 0)
    halt_for_wrong_address(pass);
}

void accept(const Pass& pass, const Answer& answer) {
  if (!pass.protocol.accept_handshake(answer.body)) halt_for_wrong_address(pass);
  pass.report.web_address = pass.protocol.terms().web_address;
}

std::string first_given(std::initializer_list<std::string> choices) {
  const auto* const given = std::ranges::find_if_not(choices, &std::string::empty);
  return given == choices.end() ? "" : *given;
}

/// Returns whether the key was free. If not, the ledger tells whether it may be ours all the same.
Task<bool> try_to_register(const Pass& pass, bool offline) {
  const store::AttemptStart& creator = pass.experiment.origin().creator;
  const Destination& destination = pass.client.destination();
  const HttpRequest request = pass.protocol.add_run(
      first_given({pass.options.project, creator.project, destination.project}),
      first_given({pass.options.workspace, creator.workspace, destination.workspace}), offline);
  bool may_be_ours = pass.ledger.state().item(registration_item) == registration_in_doubt;
  set_item(pass.ledger, registration_item, registration_in_doubt);
  Answer answer = co_await pass.client.call_once(request);
  if (answer.outcome == Answer::Outcome::unknown) {
    may_be_ours = true;
    answer = co_await pass.client.call(request);
  }
  if (answer.is_accepted()) {
    accept(pass, answer);
    pass.ledger.record({{registration_item, registered_by_us}});
    co_return true;
  }
  if (!may_be_ours) set_item(pass.ledger, registration_item, "");
  pass.client.throw_if_halted();
  check_address(pass, answer);
  if (answer.code == key_exists_code) co_return false;
  throw Error(ErrorKind::invalid, concat("Comet would not create the experiment (", answer.reason,
                                         "); --workspace and --project send it elsewhere"));
}

/// `has_just_begun` says that the experiment appeared on Comet a moment ago.
Task<> join(const Pass& pass, bool has_just_begun) {
  const store::Origin& origin = pass.experiment.origin();
  const std::string registration = pass.ledger.state().item(registration_item);
  const Marker marker = co_await read_marker(pass);
  const bool is_ours = registration == registration_in_doubt ||
                       (!marker.text.empty() && marker.token == origin.token);
  if (origin.mode == Mode::create && registration.empty() && !is_ours && !pass.options.joins) {
    throw Error(ErrorKind::exists,
                "it was started with mode create, and another experiment on Comet has its key; "
                "upload with --join if they are one run, or else rename its folder in a store to a "
                "new key");
  }
  const HttpRequest request = pass.protocol.get_run();
  const Answer answer = co_await pass.client.call(request);
  check_address(pass, answer);
  if (!answer.is_accepted()) {
    const bool was_joined = !registration.empty() && registration != registration_in_doubt;
    throw Error(
        ErrorKind::not_found,
        concat(origin.mode == Mode::get && !was_joined ? "it was started with mode get, and " : "",
               "Comet has no experiment with its key that this API key may write to (",
               answer.reason, ")",
               was_joined ? "; if it was deleted there, --verify sends a whole copy anew"
                          : "; upload its earlier part first, or add --join to create it"));
  }
  accept(pass, answer);
  if (pass.options.on_notice && !(pass.options.project + pass.options.workspace).empty()) {
    pass.options.on_notice(pass.report.key +
                           ": Comet has it already, so it stays in its workspace and project");
  }
  note_marker(pass, marker, has_just_begun && registration != registration_in_doubt);
  if (registration.empty() || registration == registration_in_doubt) {
    pass.ledger.record({{registration_item, is_ours ? registered_by_us : registered_by_another}});
  }
}

/// For an experiment that was deleted on Comet, or a server that was set up anew.
void forget_everything(const Pass& pass) {
  pass.ledger.record(Fate::lost, pass.state().all_with(&LedgerState::Points::acknowledged));
  pass.ledger.record(Fate::unsent, pass.state().all_with(&LedgerState::Points::in_doubt));
  Items items = pass.state().items();
  for (auto& [id, value] : items) value.clear();
  items[item::taken_back] = std::to_string(store::now_ms());
  pass.ledger.record(items);
}

}  // namespace

Task<bool> shake_hands(const Pass& pass, const Answer& look_up, bool offline) {
  const std::string registration = pass.state().item(registration_item);
  const bool was_registered = !registration.empty() && registration != registration_in_doubt;
  const bool may_register =
      was_registered
          ? pass.options.verifies && look_up.says_absent() && pass.experiment.omitted_records() == 0
          : !look_up.is_accepted() &&
                (pass.experiment.origin().mode != Mode::get || pass.options.joins);
  bool is_new = false;
  if (may_register) is_new = co_await try_to_register(pass, offline);
  if (is_new && was_registered) {
    forget_everything(pass);
    pass.ledger.record({{registration_item, registered_by_us}});
  }
  if (!is_new) co_await join(pass, may_register);
  co_await leave_marker(pass, pass.options.is_live && !has_ended(pass.experiment));
  if (is_new && offline) {
    const HttpRequest request = pass.protocol.other("offline_experiment", true);
    co_await pass.client.call(request);
  }
  co_return is_new;
}

}  // namespace waypost::uploader
