#include "uploader/handshake.hpp"

#include "store/clock.hpp"
#include "store/hash.hpp"
#include "store/text.hpp"

namespace waypost::uploader {
namespace {

using store::concat;
using store::Json;

/// Recorded before the request, so that a key taken by a request with no answer is known as ours.
constexpr const char* registration_in_doubt = "in doubt";
constexpr const char* registered_by_another = "joined";

/// An "other" on Comet and an item in the ledger: the experiment's origin token, a random part
/// and the time of the handshake, with slashes between. If the two differ, somebody else has sent
/// since.
constexpr const char* marker_name = "waypost_ledger";

bool is_recent(const std::string& marker) {
  const auto time_ms = store::parse_number<std::int64_t>(marker.substr(marker.rfind('/') + 1));
  return time_ms > store::now_ms() - std::chrono::milliseconds(std::chrono::hours(1)).count();
}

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
  const std::optional<std::string> address = pass.protocol.accept_handshake(answer.body);
  if (!address) halt_for_wrong_address(pass);
  pass.report.web_address = *address;
}

/// Returns whether the key was free. If not, the ledger tells whether it may be ours all the same.
Task<bool> try_to_register(const Pass& pass, bool offline) {
  const store::AttemptStart& creator = pass.experiment.origin().creator;
  const Destination& destination = pass.client.destination();
  const HttpRequest request = pass.protocol.add_run(
      creator.project.empty() ? destination.project : creator.project,
      creator.workspace.empty() ? destination.workspace : creator.workspace, offline);
  bool may_be_ours = pass.ledger.state().item(registration_item) == registration_in_doubt;
  set_item(pass.ledger, registration_item, registration_in_doubt);
  Answer answer = co_await pass.client.call_once(request);
  if (answer.outcome == Answer::Outcome::unknown) {
    may_be_ours = true;
    answer = co_await pass.client.call(request);
  }
  if (answer.is_accepted()) {
    accept(pass, answer);
    set_item(pass.ledger, registration_item, registered_by_us);
    co_return true;
  }
  if (!may_be_ours) set_item(pass.ledger, registration_item, "");
  pass.client.throw_if_halted();
  check_address(pass, answer);
  if (answer.code == key_exists_code) co_return false;
  throw Error(ErrorKind::invalid,
              concat("Comet would not create the experiment (", answer.reason, ")"));
}

Task<std::string> read_marker(const Pass& pass) {
  const HttpRequest request = pass.protocol.read_others();
  const Answer answer = co_await pass.client.call(request);
  if (!answer.is_accepted() || !answer.body.contains("values")) co_return "";
  for (const Json& entry : answer.body.at("values")) {
    if (!entry.is_object() || entry.value("name", Json()) != marker_name) continue;
    const Json value = entry.value("valueCurrent", Json());
    if (value.is_string()) co_return value.get<std::string>();
  }
  co_return "";
}

Task<> join(const Pass& pass) {
  const store::Origin& origin = pass.experiment.origin();
  const std::string registration = pass.ledger.state().item(registration_item);
  const std::string marker = co_await read_marker(pass);
  const bool is_ours =
      registration == registration_in_doubt || marker.starts_with(origin.token + "/");
  if (origin.mode == Mode::create && registration.empty() && !is_ours) {
    throw Error(ErrorKind::exists,
                "it was started with mode create, and another experiment on Comet has its key; "
                "rename its folder in the store to a new key");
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
               answer.reason, ")"));
  }
  accept(pass, answer);
  if (marker.empty() || marker != pass.ledger.state().item(marker_name)) {
    set_item(pass.ledger, read_back_item, is_recent(marker) ? read_back_patiently : read_back_once);
  }
  if (registration.empty() || registration == registration_in_doubt) {
    set_item(pass.ledger, registration_item, is_ours ? registered_by_us : registered_by_another);
  }
}

Task<> leave_marker(const Pass& pass) {
  const std::string marker =
      concat(pass.experiment.origin().token, "/", store::random_hex(12), "/", store::now_ms());
  set_item(pass.ledger, marker_name, marker);
  const HttpRequest request = pass.protocol.other(marker_name, marker);
  // A marker that is refused costs the next upload a read-back, and nothing else.
  co_await pass.client.call(request);
}

}  // namespace

Task<> shake_hands(const Pass& pass, bool is_on_comet, bool offline) {
  const std::string registration = pass.ledger.state().item(registration_item);
  const bool may_register = (registration.empty() || registration == registration_in_doubt) &&
                            !is_on_comet && pass.experiment.origin().mode != Mode::get;
  bool is_new = false;
  if (may_register) is_new = co_await try_to_register(pass, offline);
  if (!is_new) co_await join(pass);
  co_await leave_marker(pass);
  if (is_new && offline) {
    const HttpRequest request = pass.protocol.other("offline_experiment", true);
    co_await pass.client.call(request);
  }
}

}  // namespace waypost::uploader
