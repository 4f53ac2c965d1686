#include "store/imports/rows/run_guard.hpp"

#include <algorithm>
#include <array>

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store::imports {
namespace {

/// Whether a column of this name holds labels or settings, and never measurements.
bool is_label(const std::string& folded) {
  constexpr auto suffixes = std::to_array<std::string_view>(
      {"seed",    "fold",    "kfold",  "split",      "trial",     "model",  "experiment", "exp",
       "version", "variant", "repeat", "repetition", "replicate", "worker", "node",       "rank",
       "client",  "agent",   "task",   "id",         "idx",       "index",  "batch_size"});
  return std::ranges::any_of(suffixes, [&](std::string_view suffix) {
    return folded == suffix || folded.ends_with(concat("_", suffix));
  });
}

/// Whether a column of this name counts within a step or an epoch of one run.
bool is_inner_counter(const std::string& folded) {
  constexpr auto counters = std::to_array<std::string_view>(
      {"batch", "batch_idx", "batch_index", "batch_id", "minibatch", "micro_step", "step", "iter",
       "iteration", "it", "i", "index"});
  return std::ranges::count(counters, folded) > 0;
}

bool may_tell_runs_apart(const Columns& columns, std::span<const Entry> entries,
                         std::size_t index) {
  const ColumnRole role = columns.role(index);
  return !entries[index].text.empty() &&
         (role == ColumnRole::metric || role == ColumnRole::context);
}

}  // namespace

void RunGuard::check_names(const Columns& columns, std::span<const Entry> entries) {
  for (std::size_t index = 0; index < columns.size(); ++index) {
    const std::string& name = columns.names()[index];
    const std::string_view text = entries[index].text;
    if (text.empty()) continue;
    if (columns.role(index) == ColumnRole::run) first_run_.try_emplace(name, text);
    const auto first = first_run_.find(name);
    if (first == first_run_.end() || first->second == text) continue;
    throw invalid_input("it has several runs, ", in_quotes(first->second), " and ", in_quotes(text),
                        ", in the column ", in_quotes(name),
                        "; give each a file or a key of its own, or if they are "
                        "parts of one run, name them in a column called split");
  }
}

bool RunGuard::tells_runs_apart(Values& values, const std::string& folded, const Entry& entry,
                                bool is_first_step) {
  if (values.has_varied || values.current == entry.text || is_inner_counter(folded)) return false;
  values.has_changed_at_first_step = values.has_changed_at_first_step || is_first_step;
  // Text that begins with a digit may be a measurement too, such as the time that remains.
  const bool is_text = !entry.number && entry.text.find_first_of("0123456789[") != 0;
  return is_text || is_label(folded) || (values.has_stayed && values.has_changed_at_first_step);
}

void RunGuard::check_steps(const Columns& columns, std::span<const Entry> entries, const Row& row) {
  // This bounds the memory for a table whose gaps are different in every row.
  constexpr std::size_t tracks_max = 20'000;
  if (!row.position.step) return;
  const std::int64_t step = *row.position.step;
  std::uint64_t shape = checksum(row.position.context);
  for (const Metric& metric : row.metrics) shape = checksum(metric.name, shape);
  std::vector<std::size_t> filled;
  for (std::size_t index = 0; index < columns.size(); ++index) {
    if (!may_tell_runs_apart(columns, entries, index)) continue;
    filled.push_back(index);
    shape = checksum(columns.names()[index], shape);
  }
  if (tracks_.size() == tracks_max && !tracks_.contains(shape)) return;
  const auto [place, is_first] = tracks_.try_emplace(shape, Track{step, step, row.outer_count, {}});
  Track& track = place->second;
  track.columns.resize(filled.size());
  const bool is_new_step =
      step > track.last_step || step < track.first_step || row.outer_count > track.outer_count;
  for (std::size_t position = 0; position < filled.size(); ++position) {
    const std::size_t index = filled[position];
    Values& values = track.columns[position];
    if (is_new_step) {
      (values.current == entries[index].text ? values.has_stayed : values.has_varied) = true;
    } else if (!is_first && tells_runs_apart(values, columns.folded_name(index), entries[index],
                                             step == track.first_step)) {
      first_run_.try_emplace(columns.names()[index], values.current);
      check_names(columns, entries);
    }
    if (is_first || step < track.last_step) values.current = entries[index].text;
  }
  track.first_step = std::min(track.first_step, step);
  track.last_step = step;
  track.outer_count = row.outer_count;
}

}  // namespace waypost::store::imports
