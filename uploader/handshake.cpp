#include "uploader/handshake.hpp"

#include <algorithm>
#include <sstream>

#include "store/clock.hpp"
#include "store/hash.hpp"
#include "store/text.hpp"
#include "uploader/wire.hpp"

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

/// Somebody else has written to the experiment on Comet, so the ledger knows only a part.
void note_other_sender(const Pass& pass, const Marker& marker, bool has_just_begun) {
  const bool is_recent = has_just_begun || store::age_of(marker.time_ms) < std::chrono::hours(1);
  const auto at_least = [&](const char* id, std::int64_t time_ms) {
    return Items::value_type(id, std::to_string(std::max(time_ms, pass.state().number(id))));
  };
  Items items{at_least(item::newest, marker.newest_ms),
              at_least(item::foreign_reach, marker.reach())};
  if (is_recent) items[item::foreign_is_fresh] = "yes";
  for (const auto& [id, value] : pass.state().items()) {
    if (id.starts_with(item::detail_prefix)) items[id] = "";
  }
  pass.ledger.record(items);
}

/// `has_just_begun` says that the experiment appeared on Comet a moment ago.
Task<> join(const Pass& pass, bool has_just_begun) {
  const store::Origin& origin = pass.experiment.origin();
  const std::string registration = pass.ledger.state().item(registration_item);
  const std::optional<Listing> others =
      co_await read_values(pass.client, pass.protocol, "log-other");
  const Marker marker = Marker::among(others);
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
               was_joined ? "; if it was deleted there, --verify sends it anew" : ""));
  }
  accept(pass, answer);
  const bool is_known = marker.text == pass.state().item(item::marker) ||
                        marker.text == pass.state().item(item::absorbed_marker);
  if (marker.text.empty() || !is_known) {
    note_other_sender(pass, marker, has_just_begun && registration != registration_in_doubt);
  }
  if (registration.empty() || registration == registration_in_doubt) {
    pass.ledger.record({{registration_item, is_ours ? registered_by_us : registered_by_another}});
  }
}

Task<> leave_marker(const Pass& pass, bool may_go_on) {
  note_newest(pass);
  const std::int64_t now_ms = store::now_ms();
  const std::int64_t newest_ms = pass.state().number(item::newest);
  const std::int64_t reach_ms =
      may_go_on ? -1 : std::max(newest_ms, pass.state().number(item::foreign_reach));
  const std::string marker = concat(pass.experiment.origin().token, "/", newest_ms, "/", reach_ms,
                                    "/", now_ms, "/", store::random_hex(12));
  pass.ledger.record(
      {{item::as_of, std::to_string(std::max(now_ms, pass.state().number(item::as_of) + 1))}});
  set_item(pass.ledger, item::marker, marker);
  const HttpRequest request = pass.protocol.other(marker_name, marker);
  // A marker that is refused costs the next upload a read-back, and nothing else.
  co_await pass.client.call(request);
}

Marker parse_marker(const std::string& text) {
  Marker marker{.text = text};
  std::istringstream fields(text);
  std::getline(fields, marker.token, '/');
  ((fields >> marker.newest_ms).ignore() >> marker.reach_ms).ignore() >> marker.time_ms;
  if (!fields) marker.reach_ms = -1;
  marker.time_ms = std::max<std::int64_t>(marker.time_ms, 0);
  return marker;
}

/// For an experiment that was deleted on Comet, or a server that was set up anew.
void forget_everything(const Pass& pass) {
  pass.ledger.record(Fate::lost, pass.state().all_with(&LedgerState::Points::acknowledged));
  pass.ledger.record(Fate::unsent, pass.state().all_with(&LedgerState::Points::in_doubt));
  Items items = pass.state().items();
  for (auto& [id, value] : items) value.clear();
  pass.ledger.record(items);
}

}  // namespace

Marker Marker::among(const std::optional<Listing>& others) {
  const bool has_one = others && others->contains(marker_name);
  return parse_marker(has_one ? text_field(others->at(marker_name), "valueCurrent") : "");
}

void note_newest(const Pass& pass) {
  const std::int64_t seen_ms = pass.experiment.last_seen_ms();
  if (seen_ms > pass.state().number(item::newest))
    pass.ledger.record({{item::newest, std::to_string(seen_ms)}});
}

Task<> renew_marker(const Pass& pass) {
  if (parse_marker(pass.state().item(item::marker)).newest_ms >= pass.state().number(item::newest))
    co_return;
  // Another ledger's marker must stay, so that the next upload learns of it.
  const std::optional<Listing> others =
      co_await read_values(pass.client, pass.protocol, "log-other");
  if (Marker::among(others).text == pass.state().item(item::marker))
    co_await leave_marker(pass, pass.options.is_live);
}

Task<> shake_hands(const Pass& pass, const Answer& look_up, bool offline) {
  const std::string registration = pass.state().item(registration_item);
  const bool was_registered = !registration.empty() && registration != registration_in_doubt;
  const bool may_register =
      was_registered ? pass.options.verifies && look_up.says_absent()
                     : !look_up.is_accepted() && pass.experiment.origin().mode != Mode::get;
  bool is_new = false;
  if (may_register) is_new = co_await try_to_register(pass, offline);
  if (is_new && was_registered) {
    forget_everything(pass);
    pass.ledger.record({{registration_item, registered_by_us}});
  }
  if (!is_new) co_await join(pass, may_register);
  co_await leave_marker(pass, pass.options.is_live && !offline);
  if (is_new && offline) {
    const HttpRequest request = pass.protocol.other("offline_experiment", true);
    co_await pass.client.call(request);
  }
}

}  // namespace waypost::uploader
