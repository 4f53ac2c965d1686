#include "agent/invitation.hpp"

#include <algorithm>
#include <thread>

#include "store/document.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::agent {
namespace {

constexpr std::string_view meeting_document = "run.json";

Home home_of(const store::Json& json) {
  return {.store = json.at("store").get<std::string>(),
          .key = json.at("key"),
          .online = json.at("online"),
          .has_name = json.at("has_name"),
          .wants_output = json.at("wants_output")};
}

Home claim_home(const store::Path& name, const Home& proposed) {
  return home_of(store::claim_folder(name, meeting_document,
                                     {{"store", proposed.store.native()},
                                      {"key", proposed.key},
                                      {"online", proposed.online},
                                      {"has_name", proposed.has_name},
                                      {"wants_output", proposed.wants_output}})
                     .owner);
}

std::optional<Home> read_home(const store::Path& name) {
  if (!store::is_present(name)) return std::nullopt;
  return home_of(store::read_owner(name, meeting_document));
}

store::Path seat_of(const Invitation& invitation, const LaunchInfo& launch) {
  const int restart =
      store::parse_number<int>(store::variable("TORCHELASTIC_RESTART_COUNT")).value_or(0);
  return invitation.folder / store::concat("rank", launch.rank, "-restart", restart);
}

}  // namespace

void Invitation::publish() const {
  store::claim_folder(
      folder, meeting_document,
      {{"key", key}, {"is_key_an_argument", is_key_an_argument}, {"is_requeued", is_requeued}});
}

bool Invitation::is_first_launch(const std::string& own_key, bool is_keyless,
                                 const LaunchInfo& launch) const {
  const bool has_seat =
      is_keyless && (is_key_an_argument || is_requeued) && launch.is_distributed &&
      store::claim_folder(seat_of(*this, launch), meeting_document, store::Json::object()).won;
  const store::Json first = store::claim_folder(folder / "first", meeting_document,
                                                {{"key", own_key}, {"has_seat", has_seat}})
                                .owner;
  if (first.at("key") == own_key) return true;
  if (has_seat && first.at("has_seat") == true && !has_later_launches()) return true;
  // The first may have had no key, and its children are then given the one that it adopted.
  if (const std::optional<Home> settled = home(); settled && settled->key == own_key) return true;
  store::make_folders(folder / "later");
  return false;
}

bool Invitation::has_later_launches() const { return store::is_present(folder / "later"); }

Home Invitation::settle(const Home& proposed) const {
  return claim_home(folder / "home", proposed);
}

std::optional<Home> Invitation::home() const { return read_home(folder / "home"); }

void Invitation::leave_card(const Home& visited) const { claim_home(folder / "visited", visited); }

std::optional<Home> Invitation::visited() const { return read_home(folder / "visited"); }

void Invitation::ask_to_mask(std::set<std::string> prints) const {
  std::erase_if(prints, [&](const std::string& print) {
    return known_prints.find(print) != std::string::npos || !store::is_present(folder);
  });
  bool has_asked = false;
  for (const std::string& print : prints)
    has_asked |= store::make_folders(folder / "prints" / print);
  const auto is_masked = [&](const std::string& print) {
    return !store::list_folder(folder / "prints" / print).empty();
  };
  for (int tries = 0; has_asked && tries < 500 && !std::ranges::all_of(prints, is_masked); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

std::vector<std::string> Invitation::prints_to_mask() const {
  return store::list_folder(folder / "prints");
}

void Invitation::acknowledge_print(const std::string& print) const {
  store::make_folders(folder / "prints" / print / "masked");
}

void Invitation::confirm() const { store::make_folders(folder / "confirmed"); }

bool Invitation::is_confirmed() const { return store::is_present(folder / "confirmed"); }

std::optional<Invitation> find_invitation() {
  const store::Path folder = store::variable(invitation_variable);
  if (folder.empty() || !store::is_present(folder)) return std::nullopt;
  const store::Json json = store::read_owner(folder, meeting_document);
  return Invitation{.folder = folder,
                    .key = json.at("key"),
                    .is_key_an_argument = json.at("is_key_an_argument"),
                    .is_requeued = json.at("is_requeued"),
                    .known_prints = store::variable(known_prints_variable)};
}

std::string key_on_offer() {
  const std::optional<Invitation> invitation = find_invitation();
  if (!invitation || !(invitation->is_key_an_argument || invitation->is_requeued) ||
      invitation->has_later_launches())
    return {};
  const LaunchInfo launch = detect_launch();
  const bool is_first = launch.rank != 0 || launch.local_rank != 0 ||
                        !store::is_present(invitation->folder / "first") ||
                        (launch.is_distributed && !store::is_present(seat_of(*invitation, launch)));
  if (!is_first) return {};
  const std::optional<Home> home = invitation->home();
  return home ? home->key : invitation->key;
}

}  // namespace waypost::agent
