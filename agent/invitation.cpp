#include "agent/invitation.hpp"

#include "store/document.hpp"
#include "store/settings.hpp"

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

}  // namespace

void Invitation::publish() const {
  store::claim_folder(
      folder, meeting_document,
      {{"key", key}, {"is_key_an_argument", is_key_an_argument}, {"is_requeued", is_requeued}});
}

bool Invitation::is_first_launch(const std::string& own_key) const {
  const std::string first =
      store::claim_folder(folder / "first", meeting_document, {{"key", own_key}}).owner.at("key");
  if (first == own_key) return true;
  // The first may have had no key, and its children are then given the one that it adopted.
  if (const std::optional<Home> settled = home(); settled && settled->key == own_key) return true;
  store::make_folders(folder / "later");
  return false;
}

bool Invitation::has_later_launches() const { return store::is_present(folder / "later"); }

Home Invitation::settle(const Home& proposed) const {
  return home_of(store::claim_folder(folder / "home", meeting_document,
                                     {{"store", proposed.store.native()},
                                      {"key", proposed.key},
                                      {"online", proposed.online},
                                      {"has_name", proposed.has_name},
                                      {"wants_output", proposed.wants_output}})
                     .owner);
}

std::optional<Home> Invitation::home() const {
  if (!store::is_present(folder / "home")) return std::nullopt;
  return home_of(store::read_owner(folder / "home", meeting_document));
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
                    .is_requeued = json.at("is_requeued")};
}

}  // namespace waypost::agent
