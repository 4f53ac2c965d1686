#include "agent/start/wrapper_channel.hpp"

#include <algorithm>
#include <thread>

#include "agent/launch/membership.hpp"
#include "agent/start/keyless_start.hpp"
#include "store/base/environment.hpp"
#include "store/base/text.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {

// The names of these members are the keys in `run.json`, which another version may be reading.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(WrapperChannel, key, is_key_an_argument,
                                                is_requeued, has_default_store, records_output,
                                                records_system, wraps_one_rank, siblings)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TargetExperiment, store, key, online, has_name,
                                                wants_output, clears_records)

namespace {

constexpr std::string_view channel_document = "run.json";

TargetExperiment parse_target(const Json& json) {
  auto target = json.get<TargetExperiment>();
  target.rank = store::optional_field<int>(json, "rank");
  return target;
}

TargetExperiment claim_target(const Path& name, const TargetExperiment& proposed) {
  Json body = proposed;
  body["rank"] = store::value_or_null(proposed.rank);
  return parse_target(store::claim_folder(name, channel_document, std::move(body)).owner);
}

std::optional<TargetExperiment> read_target(const Path& name) {
  if (!store::is_present(name)) return std::nullopt;
  return parse_target(store::read_owner(name, channel_document));
}

/// Returns the folder that a rank claims at its first start after each of torchrun's restarts.
Path rank_slot_of(const WrapperChannel& channel, const LaunchInfo& launch) {
  return channel.folder / concat("rank", launch.rank, "-restart", launch.elastic_restart);
}

void acknowledge(const Path& request) { store::make_folders(request / "done"); }

void wait_for_acknowledgements(const std::vector<Path>& requests) {
  // This lists the folder, because NFS may remember that a name was absent.
  const auto is_acknowledged = [](const Path& request) {
    return !store::list_folder(request).empty();
  };
  for (int tries = 0; tries < 500 && !std::ranges::all_of(requests, is_acknowledged); ++tries)
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

void WrapperChannel::create() const { store::claim_folder(folder, channel_document, *this); }

bool WrapperChannel::is_first_launch(const std::string& own_key, bool is_keyless,
                                     const LaunchInfo& launch) const {
  const bool has_rank_slot =
      is_keyless && (is_key_an_argument || is_requeued) && launch.is_distributed &&
      store::claim_folder(rank_slot_of(*this, launch), channel_document, Json::object()).won;
  const Json first =
      store::claim_folder(
          folder / "first", channel_document,
          {{"key", own_key}, {"has_seat", has_rank_slot}, {"program", program_signature()}})
          .owner;
  if (first.at("key") == own_key) return true;
  if (has_rank_slot && first.at("has_seat") == true && !has_later_launches()) return true;
  if (is_keyless && is_retried_by(launch)) return true;
  // The first run may have had no key of its own. Its child processes then come with the target's
  // key.
  if (const std::optional<TargetExperiment> agreed = target(); agreed && agreed->key == own_key)
    return true;
  store::make_folders(folder / "later");
  return false;
}

bool WrapperChannel::is_retried_by(const LaunchInfo& launch) const {
  const std::optional<TargetExperiment> agreed = target();
  if (!(is_key_an_argument || is_requeued) || !agreed || !has_first_launch() ||
      has_later_launches() || !store::is_present(agreed->store / agreed->key))
    return false;
  const Json first = store::read_owner(folder / "first", channel_document);
  return first.value("program", "") == program_signature() &&
         is_retry(store::Experiment(agreed->store / agreed->key, store::RankSample{launch.rank})
                      .attempts(),
                  id(), launch.rank, store::this_process());
}

bool WrapperChannel::has_first_launch() const { return store::is_present(folder / "first"); }

bool WrapperChannel::has_later_launches() const { return store::is_present(folder / "later"); }

TargetExperiment WrapperChannel::agree_on_target(const TargetExperiment& proposed) const {
  return claim_target(folder / "home", proposed);
}

std::optional<TargetExperiment> WrapperChannel::target() const {
  return read_target(folder / "home");
}

void WrapperChannel::offer_fallback(const TargetExperiment& fallback) const {
  claim_target(folder / "visited", fallback);
}

std::optional<TargetExperiment> WrapperChannel::fallback() const {
  return read_target(folder / "visited");
}

void WrapperChannel::announce_to_other_nodes(const TargetExperiment& target) const {
  if (!siblings.empty()) claim_target(folder.parent_path() / siblings, target);
}

std::optional<TargetExperiment> WrapperChannel::target_of_other_nodes() const {
  return siblings.empty() ? std::nullopt : read_target(folder.parent_path() / siblings);
}

void WrapperChannel::request_masking(std::vector<std::string> fingerprints, bool waits) const {
  std::erase_if(fingerprints, [&](const std::string& fingerprint) {
    return known_fingerprints.find(fingerprint) != std::string::npos;
  });
  if (fingerprints.empty() || !store::is_present(folder)) return;
  // Only this user may read the folder, since a short password could be guessed from its
  // fingerprint.
  std::error_code has_no_modes;
  store::make_folders(folder / "prints");
  permissions(folder / "prints", std::filesystem::perms::owner_all, has_no_modes);
  std::vector<Path> requests;
  for (const std::string& fingerprint : fingerprints) {
    const Path request = folder / "prints" / fingerprint;
    if (store::make_folders(request)) requests.push_back(request);
  }
  if (waits) wait_for_acknowledgements(requests);
}

std::vector<std::string> WrapperChannel::fingerprints_to_mask() const {
  return store::list_folder(folder / "prints");
}

void WrapperChannel::acknowledge_fingerprint(const std::string& fingerprint) const {
  acknowledge(folder / "prints" / fingerprint);
}

void WrapperChannel::wait_until_cleared() const {
  wait_for_acknowledgements({folder / "clearing"});
}

void WrapperChannel::acknowledge_clearing() const { acknowledge(folder / "clearing"); }

bool WrapperChannel::has_opted_out(int wrapper_rank) const {
  return store::is_present(folder / "disabled") ||
         (wrapper_rank != 0 && store::is_present(folder / "rank-disabled"));
}

void WrapperChannel::acknowledge_opt_out() const {
  if (store::is_present(folder / "disabled")) acknowledge(folder / "disabled");
}

void WrapperChannel::confirm() const { store::make_folders(folder / "confirmed"); }

bool WrapperChannel::is_confirmed() const { return store::is_present(folder / "confirmed"); }

std::optional<WrapperChannel> find_wrapper_channel() {
  const Path folder = store::get_env(channel_variable);
  if (folder.empty() || !store::is_present(folder)) return std::nullopt;
  auto channel = store::read_owner(folder, channel_document).get<WrapperChannel>();
  channel.folder = folder;
  channel.known_fingerprints = store::get_env(known_fingerprints_variable);
  return channel;
}

void opt_out() {
  const std::optional<WrapperChannel> channel = find_wrapper_channel();
  if (!channel || channel->target()) return;
  const LaunchInfo launch = detect_launch();
  const bool is_leader = launch.rank == 0 || !launch.is_distributed;
  const Path request = channel->folder / (is_leader ? "disabled" : "rank-disabled");
  if (store::make_folders(request) && is_leader) wait_for_acknowledgements({request});
}

bool is_store_named() {
  const Path named = store::get_env("WAYPOST_STORE");
  const std::optional<WrapperChannel> channel = find_wrapper_channel();
  // The wrapper sets the variable in any case, and its folder is two levels inside its store.
  return !named.empty() && !(channel && channel->has_default_store &&
                             channel->folder.parent_path().parent_path() == named);
}

std::string resumable_key() {
  const std::optional<WrapperChannel> channel = find_wrapper_channel();
  if (!channel || !(channel->is_key_an_argument || channel->is_requeued) ||
      channel->has_later_launches())
    return {};
  const LaunchInfo launch = detect_launch();
  const bool is_first =
      launch.rank != 0 || launch.local_rank != 0 || !channel->has_first_launch() ||
      channel->is_retried_by(launch) ||
      (launch.is_distributed && !store::is_present(rank_slot_of(*channel, launch)));
  if (!is_first) return {};
  const std::optional<TargetExperiment> target = channel->target();
  return target ? target->key : channel->key;
}

}  // namespace waypost::agent
