// A first pass over a file's rows, which settles from their values what the columns' names leave
// open. `replay_rows` in row_maker.hpp runs it, and gives its result to the `RowMaker`.
#pragma once

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// Answers three questions: whether `rank` is a process or a measurement, whether the step column
/// is only the length of each epoch or episode, and whether dates begin with the day.
class ColumnSurvey : public EntrySink {
 public:
  explicit ColumnSurvey(const TableHints& hints) : hints_(hints), columns_({}, hints) {}

  /// Throws `StopReplay` once it has seen a hundred rows and no question is open.
  void add(const std::vector<std::string>& names, std::span<const Entry> entries,
           bool is_unterminated) override;

  /// Returns the hints that the survey was given, with its answers added.
  [[nodiscard]] TableHints result() const;

 private:
  /// A question is `not_asked` until a row has its columns, and `open` until a row settles it. The
  /// code relies on this order.
  enum class Answer : std::uint8_t { not_asked, open, yes, no };
  /// One row's step, and its number in the column under survey.
  struct Pair {
    std::optional<double> step;
    double other = 0;
  };

  void survey_rank(std::span<const Entry> entries);
  void survey_step(std::span<const Entry> entries);
  void survey_dates(std::span<const Entry> entries);

  TableHints hints_;
  Columns columns_;
  std::uint64_t rows_ = 0;

  Answer rank_is_process_ = Answer::not_asked;
  Pair first_rank_;
  Pair last_rank_;
  bool is_rank_always_zero_ = true;

  /// Stays open while every row has a higher epoch or episode than the row before.
  Answer outer_counts_rows_ = Answer::not_asked;
  std::string outer_name_;
  Pair last_outer_;
  bool has_step_stalled_ = false;

  bool has_ambiguous_dates_ = false;
};

}  // namespace waypost::store::imports
