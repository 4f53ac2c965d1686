#include "store/imports/rows/column_survey.hpp"

#include "store/imports/source/times.hpp"

namespace waypost::store::imports {

void ColumnSurvey::add(const std::vector<std::string>& names, std::span<const Entry> entries,
                       bool /*is_unterminated*/) {
  // The first objects of JSON Lines may lack the fields in question.
  constexpr std::uint64_t rows_min = 100;
  if (names != columns_.names()) columns_ = Columns(names, hints_);
  if (rank_is_process_ <= Answer::open) survey_rank(entries);
  if (outer_counts_rows_ <= Answer::open && hints_.step_column.empty()) survey_step(entries);
  if (hints_.date_order == DateOrder::unknown) survey_dates(entries);
  const bool is_open = rank_is_process_ == Answer::open || outer_counts_rows_ == Answer::open ||
                       (has_ambiguous_dates_ && hints_.date_order == DateOrder::unknown);
  if (++rows_ >= rows_min && !is_open) throw StopReplay();
}

/// The ranks are processes if the same step occurs under two of them.
void ColumnSurvey::survey_rank(std::span<const Entry> entries) {
  const std::optional<std::size_t> column = columns_.find("rank");
  if (!column || entries[*column].text.empty()) return;
  if (as_integer(entries[*column].number).value_or(-1) < 0) {
    rank_is_process_ = Answer::no;
    return;
  }
  const std::optional<std::size_t> axis = columns_.axis();
  const Pair now{axis ? entries[*axis].number : std::nullopt, *entries[*column].number};
  if (std::exchange(rank_is_process_, Answer::open) == Answer::not_asked)
    first_rank_ = last_rank_ = now;
  for (const Pair& earlier : {first_rank_, last_rank_}) {
    if (earlier.step == now.step && earlier.other != now.other) rank_is_process_ = Answer::yes;
  }
  is_rank_always_zero_ = is_rank_always_zero_ && now.other == 0;
  last_rank_ = now;
}

void ColumnSurvey::survey_step(std::span<const Entry> entries) {
  const std::optional<std::size_t> step = columns_.find(ColumnRole::step);
  std::optional<std::size_t> outer = columns_.find("episode");
  if (!outer) outer = columns_.find(ColumnRole::epoch);
  if (!step || !outer || step == outer) return;
  const Pair now{entries[*step].number, entries[*outer].number.value_or(0)};
  const bool is_first = outer_counts_rows_ == Answer::not_asked;
  const bool counts_rows =
      now.step && as_integer(entries[*outer].number) && (is_first || now.other > last_outer_.other);
  outer_counts_rows_ = counts_rows ? Answer::open : Answer::no;
  has_step_stalled_ = has_step_stalled_ || (!is_first && now.step <= last_outer_.step);
  outer_name_ = columns_.names()[*outer];
  last_outer_ = now;
}

void ColumnSurvey::survey_dates(std::span<const Entry> entries) {
  for (const std::size_t column : columns_.times()) {
    const Entry& entry = entries[column];
    if (entry.number || entry.text.empty() || read_time(entry.text, DateOrder::unknown)) continue;
    const bool fits_day = read_time(entry.text, DateOrder::day_first).has_value();
    const bool fits_month = read_time(entry.text, DateOrder::month_first).has_value();
    has_ambiguous_dates_ = has_ambiguous_dates_ || fits_day;
    if (fits_day != fits_month)
      hints_.date_order = fits_day ? DateOrder::day_first : DateOrder::month_first;
  }
}

TableHints ColumnSurvey::result() const {
  TableHints hints = hints_;
  hints.is_rank_a_metric =
      rank_is_process_ == Answer::no || (rank_is_process_ == Answer::open && !is_rank_always_zero_);
  if (outer_counts_rows_ == Answer::open && has_step_stalled_) hints.step_column = outer_name_;
  return hints;
}

}  // namespace waypost::store::imports
