#include "store/index/artifact_catalog.hpp"

#include <algorithm>
#include <ranges>

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/index/index.hpp"

namespace waypost::store {

Json ArtifactVersion::metadata() const {
  const auto found = std::ranges::find_if(made.rbegin(), made.rend(), [](const ArtifactUse& one) {
    return !one.record.metadata.empty();
  });
  return found == made.rend() ? Json::object() : found->record.metadata;
}

ArtifactCatalog::ArtifactCatalog(const Store& store) : root_(store.root()) {
  failures_ = for_each_summary(store, [&](const Summary& summary) {
    for (const std::string& json : summary.artifacts)
      records_.push_back({summary.key, ArtifactRecord::decode(parse_stored_json(json))});
  });
  std::ranges::sort(records_, {}, [](const ArtifactUse& one) {
    return std::tie(one.record.time_ms, one.record.digest, one.record.id);
  });
  for (std::size_t index = 0; index < records_.size(); ++index) {
    const ArtifactRecord& record = records_[index].record;
    for (const std::string& alias : record.aliases) moves_[{record.name, alias}].push_back(index);
    if (record.action == ArtifactRecord::Action::made)
      versions_[{record.name, record.digest}].made.push_back(records_[index]);
  }
  for (const ArtifactUse& one : records_) {
    const auto version = versions_.find({one.record.name, one.record.digest});
    if (version != versions_.end() && one.record.action == ArtifactRecord::Action::used)
      version->second.used.push_back(one);
  }
  for (const auto& [name, alias] : std::views::keys(moves_)) {
    const std::vector<const ArtifactRecord*> last = last_moves(name, alias);
    const auto version =
        last.empty() ? versions_.end() : versions_.find({name, last.back()->digest});
    if (version == versions_.end()) continue;
    version->second.aliases.insert(alias);
    for (const ArtifactRecord* other : last) {
      if (other->digest != last.back()->digest)
        version->second.conflicts[alias].insert(other->digest);
    }
  }
}

std::vector<const ArtifactRecord*> ArtifactCatalog::last_moves(const std::string& name,
                                                               const std::string& alias) const {
  std::vector<const ArtifactRecord*> last;
  const auto moves = moves_.find({name, alias});
  if (moves == moves_.end()) return last;
  std::set<std::string_view> replaced;
  for (const std::size_t index : moves->second)
    replaced.insert(records_[index].record.replaces.begin(), records_[index].record.replaces.end());
  for (const std::size_t index : moves->second) {
    if (!replaced.contains(records_[index].record.id)) last.push_back(&records_[index].record);
  }
  return last;
}

void ArtifactCatalog::prepare(ArtifactRecord& record) const {
  record.id = random_hex(16);
  record.time_ms = now_ms();
  for (const std::string& alias : record.aliases) {
    for (const ArtifactRecord* earlier : last_moves(record.name, alias)) {
      record.replaces.insert(earlier->id);
      // The order then holds by the times alone, if the experiment of a move between is deleted.
      record.time_ms = std::max(record.time_ms, earlier->time_ms + 1);
    }
  }
}

const ArtifactVersion* ArtifactCatalog::find(const std::string& name,
                                             const std::string& digest) const {
  const auto found = versions_.find({name, digest});
  return found == versions_.end() ? nullptr : &found->second;
}

std::vector<const ArtifactRecord*> ArtifactCatalog::records_of(
    const std::string& key, ArtifactRecord::Action action) const {
  std::vector<const ArtifactRecord*> found;
  std::set<std::pair<std::string_view, std::string_view>> seen;
  for (const auto& [holder, record] : records_) {
    if (holder == key && record.action == action && seen.emplace(record.name, record.digest).second)
      found.push_back(&record);
  }
  return found;
}

std::vector<std::string> ArtifactCatalog::dependents_of(const std::string& key) const {
  const auto is_own = [&](const ArtifactUse& one) { return one.key == key; };
  std::vector<std::string> dependents;
  for (const ArtifactVersion& version : std::views::values(versions_)) {
    const bool is_only_maker = std::ranges::all_of(version.made, is_own);
    const std::string label = version.last().label();
    if (is_only_maker && !std::ranges::all_of(version.used, is_own))
      dependents.push_back(concat("the artifact ", label, ", which another experiment used"));
    for (const std::string& alias : version.aliases) {
      const ArtifactRecord* const move = last_moves(version.last().name, alias).back();
      const auto holder = std::ranges::find(records_, move, [](auto& one) { return &one.record; });
      if (alias != latest_alias && (is_only_maker || is_own(*holder)))
        dependents.push_back(concat("the alias ", in_quotes(alias), " of ", label));
    }
  }
  return dependents;
}

const ArtifactVersion* ArtifactCatalog::find_by_digest(std::string_view name,
                                                       std::string_view start) const {
  constexpr std::size_t digits_min = 8;
  const ArtifactVersion* found = nullptr;
  for (const auto& [identity, version] : versions_) {
    if (start.size() < digits_min || !identity.second.starts_with(start) ||
        (!name.empty() && identity.first != name)) {
      continue;
    }
    if (found != nullptr) {
      throw Error(ErrorKind::invalid,
                  concat(in_quotes(start), " fits ", found->last().label(), " and ",
                         version.last().label(), "; give one of those"));
    }
    found = &version;
  }
  return found;
}

const ArtifactVersion& ArtifactCatalog::resolve(std::string_view reference) const {
  const std::size_t colon = reference.find(':');
  const std::string name(reference.substr(0, colon));
  const std::string alias(colon == std::string_view::npos ? latest_alias
                                                          : reference.substr(colon + 1));
  if (const std::vector<const ArtifactRecord*> last = last_moves(name, alias); !last.empty()) {
    for (const std::string& failure : failures_) {
      if (!is_present(root_ / failure.substr(0, failure.find(':')) / artifacts_folder)) continue;
      throw Error(ErrorKind::damaged, concat("what ", in_quotes(reference), " means may depend on ",
                                             failure, "; name the version by its digest"));
    }
    if (const ArtifactVersion* const version = find(name, last.back()->digest)) return *version;
    throw Error(ErrorKind::not_found,
                concat(in_quotes(reference), " means ", last.back()->label(),
                       ", and this store lacks the experiment that made it; import its bundle"));
  }
  if (const ArtifactVersion* const version = colon == std::string_view::npos
                                                 ? find_by_digest("", name)
                                                 : find_by_digest(name, alias)) {
    return *version;
  }
  std::set<std::string> known;
  for (const auto& [known_name, known_alias] : std::views::keys(moves_))
    known.insert(colon == std::string_view::npos ? known_name
                                                 : concat(known_name, ":", known_alias));
  throw Error(ErrorKind::not_found,
              concat("there is no artifact ", in_quotes(reference), " in ", root_,
                     "; `waypost artifact ls` lists them", suggestion_for(reference, known)));
}

}  // namespace waypost::store
