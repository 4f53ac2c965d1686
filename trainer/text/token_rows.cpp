#include "trainer/text/token_rows.hpp"

#include <algorithm>
#include <map>

#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

class Windows : public TokenRows {
 public:
  Windows(std::shared_ptr<const TokenFile> file, WindowPlan plan)
      : file_(std::move(file)), plan_(std::move(plan)) {}

  [[nodiscard]] std::int64_t size() const override {
    const std::int64_t slack = plan_.end - plan_.first - plan_.length_min;
    return slack < 0 ? 0 : (slack / plan_.stride) + 1;
  }

  [[nodiscard]] std::vector<TokenExample> row(std::int64_t index) const override {
    const std::int64_t first = plan_.first + (index * plan_.stride);
    Tokens tokens = file_->tokens(first, first + length_of(index));
    if (!plan_.renumbering.empty()) {
      for (Token& token : tokens) token = plan_.renumbering.at(static_cast<std::size_t>(token));
    }
    TokenExample window;
    window.append(tokens, /*are_learned=*/true);
    return {window};
  }

  [[nodiscard]] RowCounts count() const override {
    RowCounts counts{.examples = size(), .longest = length_of(0)};
    for (std::int64_t index = 0; index < counts.examples; ++index)
      counts.tokens += length_of(index);
    counts.learned = counts.tokens - counts.examples;
    return counts;
  }

 private:
  [[nodiscard]] std::int64_t length_of(std::int64_t index) const {
    return std::min(plan_.length, plan_.end - plan_.first - (index * plan_.stride));
  }

  std::shared_ptr<const TokenFile> file_;
  WindowPlan plan_;
};

class Records : public TokenRows {
 public:
  Records(std::shared_ptr<const TokenFile> file, RecordSplit split, Part part)
      : file_(std::move(file)), split_(split), part_(part), groups_(file_->group_count()) {
    const std::vector<std::int64_t> starts = file_->group_starts();
    for (std::int64_t index = 0; !starts.empty() && index < groups_in_part(); ++index) {
      const auto group = static_cast<std::size_t>(group_of(index));
      for (std::int64_t record = starts[group]; record < starts[group + 1]; ++record)
        numbers_.push_back(record);
    }
  }

  [[nodiscard]] std::int64_t size() const override {
    return numbers_.empty() ? groups_in_part() : std::ssize(numbers_);
  }

  [[nodiscard]] std::vector<TokenExample> row(std::int64_t index) const override {
    return {file_->record(number_of(index))};
  }

  /// Returns the number in the file of this part's record `index`.
  [[nodiscard]] std::int64_t number_of(std::int64_t index) const {
    return numbers_.empty() ? group_of(index) : numbers_.at(static_cast<std::size_t>(index));
  }

 private:
  [[nodiscard]] std::int64_t groups_in_part() const {
    return part_ == Part::held_out ? split_.held_out : groups_ - split_.held_out;
  }

  [[nodiscard]] std::int64_t group_of(std::int64_t index) const {
    return part_ == Part::held_out ? held_out_group(index) : training_group(index);
  }

  [[nodiscard]] std::int64_t held_out_group(std::int64_t index) const {
    if (split_.is_at_end) return groups_ - split_.held_out + index;
    const std::int64_t first = index * groups_ / split_.held_out;
    const std::int64_t end = (index + 1) * groups_ / split_.held_out;
    return first +
           static_cast<std::int64_t>(seed_from({index}) % static_cast<std::uint64_t>(end - first));
  }

  /// Finds a training group, by bisecting for the held-out groups before it.
  [[nodiscard]] std::int64_t training_group(std::int64_t index) const {
    std::int64_t low = 0;
    for (std::int64_t high = split_.held_out; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (held_out_group(middle) - middle <= index) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return index + low;
  }

  std::shared_ptr<const TokenFile> file_;
  RecordSplit split_;
  Part part_;
  std::int64_t groups_;
  /// The records of this part, which are listed only if some group has several.
  std::vector<std::int64_t> numbers_;
};

class PackedRecords : public TokenRows {
 public:
  /// Packs by best fit, from the longest record down. Records of one length come in a fixed random
  /// order, so that the neighbours in a sorted file do not always share a step.
  PackedRecords(std::shared_ptr<const TokenFile> file, std::vector<std::int64_t> records,
                std::int64_t capacity)
      : file_(std::move(file)) {
    const std::vector<std::int64_t> lengths = file_->record_lengths();
    const auto length_of = [&](std::int64_t record) {
      return lengths[static_cast<std::size_t>(record)];
    };
    std::ranges::sort(records, {}, [&](std::int64_t record) {
      return std::pair(-length_of(record), seed_from({record}));
    });
    std::multimap<std::int64_t, std::size_t> rows_by_room;
    for (const std::int64_t record : records) {
      auto best = rows_by_room.lower_bound(length_of(record));
      if (best == rows_by_room.end()) {
        best = rows_by_room.emplace(capacity, rows_.size());
        rows_.emplace_back();
      }
      const auto [room, row] = *best;
      rows_[row].push_back(record);
      rows_by_room.erase(best);
      rows_by_room.emplace(room - length_of(record), row);
    }
    for (std::vector<std::int64_t>& row : rows_) std::ranges::sort(row);
    std::ranges::sort(rows_);
  }

  [[nodiscard]] std::int64_t size() const override { return std::ssize(rows_); }
  [[nodiscard]] bool is_packed() const override { return true; }

  [[nodiscard]] std::vector<TokenExample> row(std::int64_t index) const override {
    std::vector<TokenExample> examples;
    for (const std::int64_t record : rows_.at(static_cast<std::size_t>(index)))
      examples.push_back(file_->record(record));
    return examples;
  }

 private:
  std::shared_ptr<const TokenFile> file_;
  /// The numbers of each row's records.
  std::vector<std::vector<std::int64_t>> rows_;
};

}  // namespace

RowCounts TokenRows::count() const {
  RowCounts counts;
  for (std::int64_t index = 0; index < size(); ++index) {
    const std::int64_t before = counts.tokens;
    for (const TokenExample& example : row(index)) {
      ++counts.examples;
      counts.tokens += std::ssize(example.tokens);
      counts.learned += example.learned_count();
    }
    counts.longest = std::max(counts.longest, counts.tokens - before);
  }
  return counts;
}

std::shared_ptr<const TokenRows> windows_of(std::shared_ptr<const TokenFile> file,
                                            WindowPlan plan) {
  return std::make_shared<Windows>(std::move(file), std::move(plan));
}

std::shared_ptr<const TokenRows> records_of(std::shared_ptr<const TokenFile> file,
                                            RecordSplit split, Part part) {
  return std::make_shared<Records>(std::move(file), split, part);
}

std::shared_ptr<const TokenRows> packed_records_of(std::shared_ptr<const TokenFile> file,
                                                   RecordSplit split, Part part,
                                                   std::int64_t capacity) {
  const Records records(file, split, part);
  std::vector<std::int64_t> numbers;
  numbers.reserve(static_cast<std::size_t>(records.size()));
  for (std::int64_t index = 0; index < records.size(); ++index)
    numbers.push_back(records.number_of(index));
  return std::make_shared<PackedRecords>(std::move(file), std::move(numbers), capacity);
}

}  // namespace waypost::trainer
