#include "store/read/rank_sample.hpp"

#include <algorithm>
#include <map>

#include "store/format/attempt.hpp"
#include "store/format/file_names.hpp"

namespace waypost::store {
namespace {

constexpr std::size_t sample_size = 4;

/// Adds `value`, and keeps only the first `sample_size` in the set's order.
template <typename Set>
void keep_first(Set& values, typename Set::value_type value) {
  if (values.size() == sample_size && !values.key_comp()(value, *values.rbegin())) return;
  values.insert(value);
  if (values.size() > sample_size) values.erase(std::prev(values.end()));
}

}  // namespace

RankSample sample_from_launch(RankSample sample, const std::vector<Attempt>& attempts,
                              std::size_t launch_order) {
  // Ranks that the sample lacks may have started before those that it has, but after the launch
  // before.
  std::uint64_t highest_before = 0;
  for (const Attempt& attempt : attempts) {
    if (attempt.launch_order >= launch_order) {
      sample.first_number = std::min(sample.first_number, attempt.number);
    } else if (attempt.role == Role::training && !attempt.start.logs_for_parent) {
      highest_before = std::max(highest_before, attempt.number);
    }
  }
  sample.first_number = std::min(sample.first_number, highest_before + 1);
  return sample;
}

std::set<std::string, std::less<>> sample_of(const std::vector<std::string_view>& attempts,
                                             const std::vector<std::string>& checkpoints,
                                             const RankSample& sample) {
  using NumberedId = std::pair<std::uint64_t, std::string_view>;
  std::set<std::string, std::less<>> chosen{sample.attempt};
  std::set<int> lowest_savers;
  std::map<int, NumberedId> newest_of_saver;
  for (const std::string& folder : checkpoints) {
    const std::optional<AttemptName> saver = parse_attempt_id(owner_of(folder));
    if (saver) keep_first(lowest_savers, saver->rank);
    if (!saver || !sample.has_all_savers) continue;
    chosen.emplace(owner_of(folder));
    newest_of_saver[saver->rank];
  }
  std::set<int> ranks;
  std::set<NumberedId, std::greater<>> newest;
  std::vector<std::optional<AttemptName>> names;
  names.reserve(attempts.size());
  for (const std::string_view id : attempts) {
    const std::optional<AttemptName>& name = names.emplace_back(parse_attempt_id(id));
    if (!name || name->role != Role::training) continue;
    keep_first(ranks, name->rank);
    keep_first(newest, {name->number, id});
    if (const auto saver = newest_of_saver.find(name->rank); saver != newest_of_saver.end())
      saver->second = std::max(saver->second, NumberedId(name->number, id));
  }
  ranks.merge(lowest_savers);
  // Rank 0 may have only evaluators and wrappers so far.
  ranks.insert({0, sample.rank});
  for (std::size_t index = 0; index < attempts.size(); ++index) {
    const std::optional<AttemptName>& name = names[index];
    if (!name || ranks.contains(name->rank) || name->number >= sample.first_number)
      chosen.emplace(attempts[index]);
  }
  for (const auto& [number, id] : newest) chosen.emplace(id);
  for (const auto& [rank, attempt] : newest_of_saver) chosen.emplace(attempt.second);
  return chosen;
}

}  // namespace waypost::store
