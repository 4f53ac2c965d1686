#include "store/imports/columns.hpp"

#include <algorithm>

#include "store/imports/spellings.hpp"
#include "store/text.hpp"

namespace waypost::store::imports {
namespace {

std::string word_of_column(std::string_view name) {
  // NumPy writes its header as a comment.
  if (name.starts_with('#')) name.remove_prefix(1);
  std::string word = lower_case(with_plain_spaces(std::string(bare(name))));
  std::ranges::replace(word, ' ', '_');
  return word;
}

}  // namespace

Columns::Columns(std::vector<std::string> names, const TableHints& hints)
    : names_(std::move(names)),
      meanings_(names_.size(), Meaning::metric),
      is_stepless_(hints.step_column == "none") {
  words_.reserve(names_.size());
  for (const std::string& name : names_) words_.push_back(word_of_column(name));
  // A row's number, as pandas writes it.
  const bool has_index = !words_.empty() && (words_[0].empty() || words_[0] == "unnamed:_0");
  if (has_index) meanings_[0] = hints.step_column == "index" ? Meaning::step : Meaning::ignored;
  if (!hints.step_column.empty()) {
    assign(Meaning::step, {word_of_column(hints.step_column)});
  } else {
    assign(Meaning::step, {"step", "global_step", "globalstep", "_step", "trainer/global_step",
                           "train/global_step", "steps", "iteration", "iter", "training_iteration",
                           "current_steps", "total_timesteps", "time/total_timesteps"});
  }
  assign(Meaning::epoch, {"epoch"});
  assign(Meaning::time, {"_timestamp", "timestamp", "wall_time", "walltime", "time"});
  assign(Meaning::context, {"context", "split", "phase", "stage", "mode"});
  assign(Meaning::run, {"run_id", "run_uuid", "run_name", "run"});
  if (std::ranges::count(words_, "value") == 0) return;
  assign(Meaning::name, {"metric", "tag", "name", "key"});
  if (!find(Meaning::name)) return;
  assign(Meaning::value, {"value"});
  assign(Meaning::rank, {"rank"});
  assign(Meaning::hidden, {"hidden"});
  assign(Meaning::ignored, {"attempt"});
  assign(Meaning::run, {"key"});
}

void Columns::assign(Meaning meaning, std::initializer_list<std::string_view> words) {
  for (const std::string_view word : words) {
    const auto index = static_cast<std::size_t>(std::ranges::find(words_, word) - words_.begin());
    if (index == size() || meanings_[index] != Meaning::metric) continue;
    meanings_[index] = meaning;
    return;
  }
}

std::optional<std::size_t> Columns::find(Meaning meaning) const {
  const auto found = std::ranges::find(meanings_, meaning);
  if (found == meanings_.end()) return std::nullopt;
  return found - meanings_.begin();
}

std::optional<std::size_t> Columns::axis() const {
  for (const Meaning meaning : {Meaning::step, Meaning::epoch, Meaning::time}) {
    if (const auto index = find(meaning)) return index;
  }
  return std::nullopt;
}

}  // namespace waypost::store::imports
