#include "trainer/program/token_datasets.hpp"

#include <algorithm>

#include "trainer/base/shuffle.hpp"

namespace waypost::trainer {
namespace {

/// The first `given` tokens, and always the very first, are not predicted.
Tensors next_token_example(const std::vector<std::int64_t>& tokens, std::int64_t given) {
  std::vector<std::int64_t> labels(tokens.begin() + 1, tokens.end());
  std::fill_n(labels.begin(), std::max<std::int64_t>(given - 1, 0), no_label);
  return {{"input_ids", torch::tensor(at::IntArrayRef(tokens.data(), labels.size()))},
          {"labels", torch::tensor(labels)}};
}

class Windows : public Dataset {
 public:
  Windows(std::shared_ptr<const TokenFile> file, WindowPlan plan)
      : file_(std::move(file)), plan_(std::move(plan)) {}

  [[nodiscard]] std::optional<std::int64_t> size() const override {
    const std::int64_t slack = plan_.end - plan_.first - plan_.length_min;
    return slack < 0 ? 0 : (slack / plan_.stride) + 1;
  }

  std::optional<Tensors> example(std::int64_t index, std::uint64_t /*seed*/) override {
    const std::int64_t first = plan_.first + (index * plan_.stride);
    std::vector<std::int64_t> tokens =
        file_->tokens(first, std::min(first + plan_.length, plan_.end));
    if (!plan_.renumbering.empty()) {
      for (std::int64_t& token : tokens)
        token = plan_.renumbering.at(static_cast<std::size_t>(token));
    }
    return next_token_example(tokens, 0);
  }

 private:
  std::shared_ptr<const TokenFile> file_;
  WindowPlan plan_;
};

class Records : public Dataset {
 public:
  Records(std::shared_ptr<const TokenFile> file, RecordSplit split, Part part)
      : file_(std::move(file)), split_(split), part_(part) {}

  [[nodiscard]] std::optional<std::int64_t> size() const override {
    return part_ == Part::held_out ? split_.held_out : file_->record_count() - split_.held_out;
  }

  std::optional<Tensors> example(std::int64_t index, std::uint64_t /*seed*/) override {
    const std::int64_t number =
        part_ == Part::held_out ? held_out_record(index) : training_record(index);
    const RecordOffsets location = file_->record(number);
    return next_token_example(file_->tokens(location.first, file_->record(number + 1).first),
                              location.first_learned - location.first);
  }

 private:
  [[nodiscard]] std::int64_t held_out_record(std::int64_t index) const {
    const std::int64_t count = file_->record_count();
    if (split_.is_at_end) return count - split_.held_out + index;
    const std::int64_t first = index * count / split_.held_out;
    const std::int64_t end = (index + 1) * count / split_.held_out;
    return first +
           static_cast<std::int64_t>(seed_from({index}) % static_cast<std::uint64_t>(end - first));
  }

  /// Finds the record of a training example, by bisecting for the held-out records before it.
  [[nodiscard]] std::int64_t training_record(std::int64_t index) const {
    std::int64_t low = 0;
    for (std::int64_t high = split_.held_out; low < high;) {
      const std::int64_t middle = (low + high) / 2;
      if (held_out_record(middle) - middle <= index) {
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
};

}  // namespace

std::unique_ptr<Dataset> windows_of(std::shared_ptr<const TokenFile> file, WindowPlan plan) {
  return std::make_unique<Windows>(std::move(file), std::move(plan));
}

std::unique_ptr<Dataset> records_of(std::shared_ptr<const TokenFile> file, RecordSplit split,
                                    Part part) {
  return std::make_unique<Records>(std::move(file), split, part);
}

}  // namespace waypost::trainer
