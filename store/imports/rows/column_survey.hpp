#pragma once

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// Looks through a file's rows before they are read, to settle from their values what their names
/// leave open: whether `rank` is a process, whether the step is only the length of each epoch or
/// episode, and whether dates begin with the day.
class ColumnSurvey : public EntrySink {
 public:
  explicit ColumnSurvey(const TableHints& hints) : hints_(hints), columns_({}, hints) {}

  /// Throws `StopReplay` once nothing is left open.
  void add(const std::vector<std::string>& names, std::span<const Entry> entries,
           bool is_unended) override;

  /// The given hints, with what it has settled.
  [[nodiscard]] TableHints result() const;

 private:
  enum class Answer : std::uint8_t { not_asked, open, yes, no };
  /// The numbers that one row has in two columns.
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

  /// The epoch or the episode, while each row has a higher one than the row before.
  Answer outer_counts_rows_ = Answer::not_asked;
  std::string outer_name_;
  Pair last_outer_;
  bool has_step_stalled_ = false;

  bool has_unsure_dates_ = false;
};

}  // namespace waypost::store::imports
