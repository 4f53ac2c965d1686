#include "agent/start/wrapper_channel.hpp"

#include <algorithm>
#include <thread>

#include "agent/launch/membership.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {
namespace {

constexpr std::string_view meeting_document = "run.json";

TargetExperiment home_of(const store::Json& json) {
  return {.store = json.at("store").get<std::string>(),
          .key = json.at("key"),
          .online = json.at("online"),
          .has_name = json.at("has_name"),
          .wants_output = json.at("wants_output"),
          .clears_records = json.value("clears_records", false),
          .rank = store::optional_field<int>(json, "rank")};
}

TargetExperiment claim_home(const store::Path& name, const TargetExperiment& proposed) {
  return home_of(store::claim_folder(name, meeting_document,
                                     {{"store", proposed.store.native()},
                                      {"key", proposed.key},
                                      {"online", proposed.online},
                                      {"has_name", proposed.has_name},
                                      {"wants_output", proposed.wants_output},
                                      {"clears_records", proposed.clears_records},
                                      {"rank", store::value_or_null(proposed.rank)}})
                     .owner);
}

std::optional<TargetExperiment> read_home(const store::Path& name) {
  if (!store::is_present(name)) return std::nullopt;
  return home_of(store::read_owner(name, meeting_document));
}

store::Path seat_of(const WrapperChannel& invitation, const LaunchInfo& launch) {
  return invitation.folder / store::concat("rank", launch.rank, "-restart", launch.elastic_restart);
}

void answer(const store::Path& request) { store::make_folders(request / "done"); }

void wait_for_answers(const std::vector<store::Path>& requests) {
  // A listing, since NFS may remember that a name was absent.
  const auto is_answered = [](const store::Path& request) {
    return !store::list_folder(request).empty();
  };
  for (int tries = 0; tries < 500 && !std::ranges::all_of(requests, is_answered); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

void WrapperChannel::write_atomically() const {
  store::claim_folder(folder, meeting_document,
                      {{"key", key},
                       {"is_key_an_argument", is_key_an_argument},
                       {"is_requeued", is_requeued},
                       {"has_default_store", has_default_store},
                       {"records_output", records_output},
                       {"records_system", records_system},
                       {"wraps_one_rank", wraps_one_rank},
                       {"siblings", siblings}});
}

bool WrapperChannel::is_first_launch(const std::string& own_key, bool is_keyless,
                                     const LaunchInfo& launch) const {
  const bool has_seat =
      is_keyless && (is_key_an_argument || is_requeued) && launch.is_distributed &&
      store::claim_folder(seat_of(*this, launch), meeting_document, store::Json::object()).won;
  const store::Json first =
      store::claim_folder(
          folder / "first", meeting_document,
          {{"key", own_key}, {"has_seat", has_seat}, {"program", program_signature()}})
          .owner;
  if (first.at("key") == own_key) return true;
  if (has_seat && first.at("has_seat") == true && !has_later_launches()) return true;
  if (is_keyless && is_retried_by(launch)) return true;
  // The first may have had no key, and its children are then given the one that it adopted.
  if (const std::optional<TargetExperiment> settled = home(); settled && settled->key == own_key)
    return true;
  store::make_folders(folder / "later");
  return false;
}

bool WrapperChannel::is_retried_by(const LaunchInfo& launch) const {
  const std::optional<TargetExperiment> settled = home();
  if (!(is_key_an_argument || is_requeued) || !settled || !has_first_launch() ||
      has_later_launches() || !store::is_present(settled->store / settled->key))
    return false;
  const store::Json first = store::read_owner(folder / "first", meeting_document);
  return first.value("program", "") == program_signature() &&
         is_retry(store::Experiment(settled->store / settled->key).attempts(), id(), launch.rank,
                  store::this_process());
}

bool WrapperChannel::has_first_launch() const { return store::is_present(folder / "first"); }

bool WrapperChannel::has_later_launches() const { return store::is_present(folder / "later"); }

TargetExperiment WrapperChannel::settle(const TargetExperiment& proposed) const {
  return claim_home(folder / "home", proposed);
}

std::optional<TargetExperiment> WrapperChannel::home() const { return read_home(folder / "home"); }

void WrapperChannel::leave_card(const TargetExperiment& visited) const {
  claim_home(folder / "visited", visited);
}

std::optional<TargetExperiment> WrapperChannel::visited() const {
  return read_home(folder / "visited");
}

void WrapperChannel::tell_other_nodes(const TargetExperiment& home) const {
  if (!siblings.empty()) claim_home(folder.parent_path() / siblings, home);
}

std::optional<TargetExperiment> WrapperChannel::home_of_other_nodes() const {
  return siblings.empty() ? std::nullopt : read_home(folder.parent_path() / siblings);
}

void WrapperChannel::ask_to_mask(std::vector<std::string> fingerprints, bool waits) const {
  std::erase_if(fingerprints, [&](const std::string& fingerprint) {
    return known_prints.find(fingerprint) != std::string::npos;
  });
  if (fingerprints.empty() || !store::is_present(folder)) return;
  // A short password could be guessed from its fingerprint.
  std::error_code has_no_modes;
  store::make_folders(folder / "prints");
  permissions(folder / "prints", std::filesystem::perms::owner_all, has_no_modes);
  std::vector<store::Path> requests;
  for (const std::string& fingerprint : fingerprints) {
    const store::Path request = folder / "prints" / fingerprint;
    if (store::make_folders(request)) requests.push_back(request);
  }
  if (waits) wait_for_answers(requests);
}

std::vector<std::string> WrapperChannel::fingerprints_to_mask() const {
  return store::list_folder(folder / "prints");
}

void WrapperChannel::acknowledge_fingerprint(const std::string& fingerprint) const {
  answer(folder / "prints" / fingerprint);
}

void WrapperChannel::wait_until_cleared() const { wait_for_answers({folder / "clearing"}); }

void WrapperChannel::acknowledge_clearing() const { answer(folder / "clearing"); }

bool WrapperChannel::has_opted_out(int wrapper_rank) const {
  return store::is_present(folder / "disabled") ||
         (wrapper_rank != 0 && store::is_present(folder / "rank-disabled"));
}

void WrapperChannel::acknowledge_opt_out() const {
  if (store::is_present(folder / "disabled")) answer(folder / "disabled");
}

void WrapperChannel::confirm() const { store::make_folders(folder / "confirmed"); }

bool WrapperChannel::is_confirmed() const { return store::is_present(folder / "confirmed"); }

std::optional<WrapperChannel> find_invitation() {
  const store::Path folder = store::get_env(invitation_variable);
  if (folder.empty() || !store::is_present(folder)) return std::nullopt;
  const store::Json json = store::read_owner(folder, meeting_document);
  return WrapperChannel{.folder = folder,
                        .key = json.at("key"),
                        .is_key_an_argument = json.at("is_key_an_argument"),
                        .is_requeued = json.at("is_requeued"),
                        .has_default_store = json.value("has_default_store", false),
                        .records_output = json.value("records_output", false),
                        .records_system = json.value("records_system", false),
                        .wraps_one_rank = json.value("wraps_one_rank", false),
                        .siblings = json.value("siblings", ""),
                        .known_prints = store::get_env(known_prints_variable)};
}

void opt_out() {
  const std::optional<WrapperChannel> invitation = find_invitation();
  if (!invitation || invitation->home()) return;
  const LaunchInfo launch = detect_launch();
  const bool is_leader = launch.rank == 0 || !launch.is_distributed;
  const store::Path request = invitation->folder / (is_leader ? "disabled" : "rank-disabled");
  if (store::make_folders(request) && is_leader) wait_for_answers({request});
}

bool is_store_named() {
  const store::Path named = store::get_env("WAYPOST_STORE");
  const std::optional<WrapperChannel> invitation = find_invitation();
  // The wrapper sets the variable in any case, and its folder is two levels inside its store.
  return !named.empty() && !(invitation && invitation->has_default_store &&
                             invitation->folder.parent_path().parent_path() == named);
}

std::string resumable_key() {
  const std::optional<WrapperChannel> invitation = find_invitation();
  if (!invitation || !(invitation->is_key_an_argument || invitation->is_requeued) ||
      invitation->has_later_launches())
    return {};
  const LaunchInfo launch = detect_launch();
  const bool is_first = launch.rank != 0 || launch.local_rank != 0 ||
                        !invitation->has_first_launch() || invitation->is_retried_by(launch) ||
                        (launch.is_distributed && !store::is_present(seat_of(*invitation, launch)));
  if (!is_first) return {};
  const std::optional<TargetExperiment> home = invitation->home();
  return home ? home->key : invitation->key;
}

}  // namespace waypost::agent
