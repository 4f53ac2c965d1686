#include "uploader/marker.hpp"

#include <algorithm>
#include <sstream>

#include "store/clock.hpp"
#include "store/hash.hpp"
#include "store/text.hpp"
#include "uploader/authority.hpp"
#include "uploader/errand.hpp"
#include "uploader/wire.hpp"

namespace waypost::uploader {
namespace {

/// What Comet showed at the handshake, and may go on showing for a moment.
constexpr const char* earlier_marker_item = "earlier marker";

Items::value_type at_least(const Pass& pass, const char* id, std::int64_t time_ms) {
  return {id, std::to_string(std::max(time_ms, pass.state().number(id)))};
}

}  // namespace

Marker Marker::parse(const std::string& text) {
  Marker marker{.text = text};
  std::istringstream fields(text);
  std::int64_t reach_ms = -1;
  std::getline(fields, marker.token, '/');
  ((fields >> marker.newest_ms).ignore() >> reach_ms).ignore() >> marker.time_ms;
  if (fields && reach_ms >= 0) marker.reach_ms = reach_ms;
  marker.time_ms = std::max<std::int64_t>(marker.time_ms, 0);
  return marker;
}

Marker Marker::among(const std::optional<Listing>& others) {
  const bool has_one = others && others->contains(marker_name);
  return parse(has_one ? text_field(others->at(marker_name), "valueCurrent") : "");
}

Task<Marker> read_marker(const Pass& pass) {
  const std::optional<Listing> others =
      co_await read_values(pass.client, pass.protocol, "log-other");
  co_return Marker::among(others);
}

void note_marker(const Pass& pass, const Marker& marker, bool has_just_begun) {
  pass.ledger.record({{earlier_marker_item, marker.text}});
  const bool is_known = marker.text == pass.state().item(item::marker) ||
                        marker.text == pass.state().item(item::absorbed_marker);
  if (is_known && !marker.text.empty()) return;
  const std::int64_t reach_ms =
      marker.reach_ms.value_or(std::max(marker.newest_ms, reach_of_unknown_sender()));
  Items items{at_least(pass, item::newest, marker.newest_ms),
              at_least(pass, item::foreign_reach, reach_ms)};
  if (has_just_begun || store::age_of(marker.time_ms) < std::chrono::hours(1))
    items[item::foreign_is_fresh] = "yes";
  for (const auto& [id, value] : pass.state().items()) {
    if (id.starts_with(item::detail_prefix)) items[id] = "";
  }
  pass.ledger.record(items);
}

void note_newest(const Pass& pass) {
  pass.ledger.record({at_least(pass, item::newest, last_trained_ms(pass.experiment)),
                      at_least(pass, item::reach, pass.experiment.last_seen_ms())});
}

Task<> leave_marker(const Pass& pass, bool may_go_on) {
  note_newest(pass);
  const LedgerState& state = pass.state();
  const std::int64_t now_ms = store::now_ms();
  const std::int64_t reach_ms =
      std::max(state.number(item::reach), state.number(item::foreign_reach));
  const std::string marker =
      store::concat(pass.experiment.origin().token, "/", state.number(item::newest), "/",
                    may_go_on ? -1 : reach_ms, "/", now_ms, "/", store::random_hex(12));
  // If this is killed before the request, Comet still has the last marker, which is no stranger's.
  pass.ledger.record(
      {{item::absorbed_marker, state.item(earlier_marker_item)},
       {item::marker, marker},
       at_least(pass, item::as_of, std::max(now_ms, state.number(item::as_of) + 1))});
  pass.ledger.sync();
  const HttpRequest request = pass.protocol.other(marker_name, marker);
  const Answer answer = co_await send_errand(pass, request);
  if (answer.is_accepted()) co_return;
  throw Error(ErrorKind::io,
              store::concat("Comet did not take the value ", marker_name, " (", answer.reason,
                            "), without which another copy's upload would double this one's"));
}

Task<bool> has_been_overtaken(const Pass& pass) {
  const Marker marker = co_await read_marker(pass);
  if (marker.text.empty() || marker.text == pass.state().item(item::marker) ||
      marker.text == pass.state().item(earlier_marker_item)) {
    co_return false;
  }
  note_marker(pass, marker, true);
  co_return true;
}

Task<> renew_marker(const Pass& pass, bool may_go_on) {
  if (Marker::parse(pass.state().item(item::marker)).reach_ms.has_value() != may_go_on) co_return;
  // What another ledger has sent meanwhile is noted before its marker is replaced.
  co_await has_been_overtaken(pass);
  co_await leave_marker(pass, may_go_on);
}

}  // namespace waypost::uploader
