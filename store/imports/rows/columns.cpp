#include "store/imports/rows/columns.hpp"

#include <algorithm>
#include <cmath>

#include "store/base/text.hpp"
#include "store/imports/source/cell_parsing.hpp"

namespace waypost::store::imports {
namespace {

std::string fold_name(std::string_view name) {
  // NumPy writes its header as a comment.
  if (name.starts_with('#')) name.remove_prefix(1);
  std::string folded = lower_case(with_plain_spaces(std::string(strip_whitespace(name))));
  std::ranges::replace(folded, ' ', '_');
  return folded;
}

}  // namespace

std::optional<std::int64_t> as_integer(std::optional<double> number) {
  if (!number || *number != std::floor(*number) || std::abs(*number) > 9e15) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

Columns::Columns(std::vector<std::string> names, const TableHints& hints)
    : names_(std::move(names)), roles_(names_.size(), ColumnRole::metric) {
  folded_.reserve(names_.size());
  for (const std::string& name : names_) folded_.push_back(fold_name(name));
  assign_step(hints);
  assign(ColumnRole::epoch, {"epoch"});
  assign(ColumnRole::time, {"_timestamp", "timestamp", "wall_time", "walltime", "time"});
  assign(ColumnRole::context, {"context", "split", "phase", "stage", "mode"});
  assign(ColumnRole::run, {"run_id", "run_uuid", "run_name", "run"});
  assign_named_value();
  if (hints.is_version_1) return;
  for (const std::string_view folded :
       {"timestamp", "time_stamp", "unix_time", "ts", "wall_time", "time", "datetime", "date_time",
        "asctime", "logged_at", "created_at", "created", "updated_at", "date"})
    assign(ColumnRole::time, {folded});
  assign(ColumnRole::context, {"subset", "set", "data_split"});
  assign(ColumnRole::rank,
         {"global_rank", "world_rank", "process_rank", "process_index", "rank_id"});
  const bool has_other_metric = std::ranges::count(roles_, ColumnRole::metric) > 1;
  if (!hints.is_rank_a_metric && has_other_metric) assign(ColumnRole::rank, {"rank"});
  assign(ColumnRole::rank, {"local_rank"});
  assign(ColumnRole::ignored, {"local_rank"});
}

void Columns::assign_step(const TableHints& hints) {
  // pandas writes the row numbers as a first column without a name.
  const bool has_index = !folded_.empty() && (folded_[0].empty() || folded_[0] == "unnamed:_0");
  if (has_index) roles_[0] = hints.step_column == "index" ? ColumnRole::step : ColumnRole::ignored;
  if (!hints.step_column.empty()) {
    assign(ColumnRole::step, {fold_name(hints.step_column)});
    return;
  }
  // Beside a global step, `step` counts within an epoch.
  if (!hints.is_version_1) assign(ColumnRole::step, {"global_step"});
  assign(ColumnRole::step, {"step", "global_step", "globalstep", "_step", "trainer/global_step",
                            "train/global_step"});
  if (hints.is_version_1) assign(ColumnRole::step, {"steps"});
  assign(ColumnRole::step, {"iteration", "iter", "training_iteration", "current_steps",
                            "total_timesteps", "time/total_timesteps"});
  if (hints.is_version_1) return;
  // Plurals come last: beside another counter, `steps` is the length of what that one counts.
  assign(ColumnRole::step, {"train_step", "training_step", "train/step", "global_steps", "iter_num",
                            "episode", "timestep", "steps", "timesteps"});
}

void Columns::assign_named_value() {
  if (!find("value")) return;
  assign(ColumnRole::name, {"metric", "tag", "name", "key"});
  if (!find(ColumnRole::name)) return;
  assign(ColumnRole::value, {"value"});
  assign(ColumnRole::rank, {"rank"});
  assign(ColumnRole::hidden, {"hidden"});
  assign(ColumnRole::attempt, {"attempt"});
  assign(ColumnRole::run, {"key"});
}

void Columns::assign(ColumnRole role, Names candidates) {
  const bool may_be_several =
      role == ColumnRole::time || role == ColumnRole::run || role == ColumnRole::ignored;
  if (!may_be_several && find(role)) return;
  for (const std::string_view folded : candidates) {
    const std::optional<std::size_t> index = find(folded);
    if (!index || roles_[*index] != ColumnRole::metric) continue;
    roles_[*index] = role;
    if (role == ColumnRole::time) times_.push_back(*index);
    return;
  }
}

std::optional<std::size_t> Columns::find(std::string_view folded) const {
  const auto found = std::ranges::find(folded_, folded);
  if (found == folded_.end()) return std::nullopt;
  return found - folded_.begin();
}

std::optional<std::size_t> Columns::find(ColumnRole role) const {
  const auto found = std::ranges::find(roles_, role);
  if (found == roles_.end()) return std::nullopt;
  return found - roles_.begin();
}

std::optional<std::size_t> Columns::axis() const {
  for (const ColumnRole role : {ColumnRole::step, ColumnRole::epoch}) {
    if (const auto index = find(role)) return index;
  }
  return times_.empty() ? std::nullopt : std::optional(times_.front());
}

}  // namespace waypost::store::imports
