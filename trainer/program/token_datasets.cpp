#include "trainer/program/token_datasets.hpp"

#include <algorithm>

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
    const std::int64_t room = plan_.end - plan_.first - plan_.length_min;
    return room < 0 ? 0 : (room / plan_.stride) + 1;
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
  Records(std::shared_ptr<const TokenFile> file, std::int64_t first, std::int64_t end)
      : file_(std::move(file)), first_(first), end_(end) {}

  [[nodiscard]] std::optional<std::int64_t> size() const override { return end_ - first_; }

  std::optional<Tensors> example(std::int64_t index, std::uint64_t /*seed*/) override {
    const RecordPlace place = file_->record(first_ + index);
    return next_token_example(file_->tokens(place.first, file_->record(first_ + index + 1).first),
                              place.first_learned - place.first);
  }

 private:
  std::shared_ptr<const TokenFile> file_;
  std::int64_t first_;
  std::int64_t end_;
};

}  // namespace

std::unique_ptr<Dataset> windows_of(std::shared_ptr<const TokenFile> file, WindowPlan plan) {
  return std::make_unique<Windows>(std::move(file), std::move(plan));
}

std::unique_ptr<Dataset> records_of(std::shared_ptr<const TokenFile> file, std::int64_t first,
                                    std::int64_t end) {
  return std::make_unique<Records>(std::move(file), first, end);
}

}  // namespace waypost::trainer
