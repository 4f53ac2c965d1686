#include "agent/start/repro_context.hpp"

#include "store/base/hash.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/format/checksummed_json.hpp"
#include "store/format/file_names.hpp"
#include "store/read/experiment.hpp"

namespace waypost::agent {
namespace {

constexpr const char* claim_document = "taker.json";

/// Whether this start belongs with the one that claimed the key: it asks for the same key, or is
/// another rank of that launch, or is that job after a requeue.
bool belongs_to_claimant(const Json& claimant, const std::string& asked, bool has_its_ordinal,
                         const LaunchInfo& launch) {
  if (!asked.empty()) return claimant.at("asked") == asked;
  const bool is_rank = launch.is_distributed && claimant.at("launch") == launch.identity;
  const bool is_requeue = !launch.job.id.empty() && claimant.at("job") == launch.job.id &&
                          claimant.at("restart") < launch.job.restart;
  return has_its_ordinal && (is_rank || is_requeue);
}

}  // namespace

std::optional<ReproContext> ReproContext::from_environment() {
  const std::string given = store::get_env(repro_variable);
  if (given.empty()) return std::nullopt;
  std::vector<std::string_view> parts = store::split(given, ":");
  parts.resize(5);
  ReproContext repro{std::string(parts[0]), std::string(parts[1]),
                     store::parse_number<std::int64_t>(parts[2]).value_or(0),
                     store::parse_number<int>(parts[3]).value_or(0),
                     store::parse_number<std::int64_t>(parts[4])};
  if (store::is_key(repro.key) && store::is_key(repro.parent) && repro.text() == given)
    return repro;
  throw Error(ErrorKind::invalid, concat(repro_variable, " is ", store::in_quotes(given),
                                         "; unset it, or take it from `waypost repro`"));
}

std::string ReproContext::text() const {
  return concat(key, ":", parent, ":", made_ms, ":", ordinal, step ? concat(":", *step) : "");
}

std::string ReproContext::key_for(const std::string& asked, std::optional<int> own_ordinal,
                                  const LaunchInfo& launch, const store::Store& store) const {
  const bool is_named = asked == key || asked == parent;
  if (!is_named && !asked.empty() && store.has(asked)) {
    const bool is_earlier =
        store::Experiment(store.folder_of(asked), store::RankSample()).creation().created_ms <
        made_ms;
    return is_earlier && !is_resume() ? store::content_hash(key + asked) : asked;
  }
  const Path claim_path = store.root() / store::joins_folder / store::content_hash(text());
  if (own_ordinal && (is_named || own_ordinal == ordinal)) {
    store.create();
    store::make_folders(claim_path.parent_path());
    const Json self{{"asked", asked},
                    {"launch", launch.identity},
                    {"job", launch.job.id},
                    {"restart", launch.job.restart}};
    if (store::claim_folder(claim_path, claim_document, self).won) return key;
  }
  return is_named || (store::is_present(claim_path) &&
                      belongs_to_claimant(store::read_owner(claim_path, claim_document), asked,
                                          own_ordinal == ordinal, launch))
             ? key
             : asked;
}

std::string ReproContext::name_for(const std::string& name) const {
  if (is_resume()) return name;
  const std::string longer = concat(name, "-", key.substr(0, 4));
  return store::is_name(longer) ? longer : name;
}

Path ReproContext::parent_folder(const store::Store& store) const {
  return (store.has(parent) ? store : store::Store({}, store::Settings())).folder_of(parent);
}

}  // namespace waypost::agent
