// Presents rows of tokens (trainer/text/token_rows.hpp) as a `Dataset` for a `LanguageModel`.
#pragma once

#include <memory>

#include <waypost/trainer/data.hpp>

#include "trainer/text/token_rows.hpp"

namespace waypost::trainer {

/// Each row has `input_ids`, and `labels` with the token that follows each of them. A packed row
/// also has `position_ids`, in which a 0 begins each example.
class TokenDataset : public Dataset {
 public:
  explicit TokenDataset(std::shared_ptr<const TokenRows> rows) : rows_(std::move(rows)) {}

  [[nodiscard]] const TokenRows& rows() const { return *rows_; }
  [[nodiscard]] std::optional<std::int64_t> size() const override { return rows_->size(); }
  std::optional<Tensors> example(std::int64_t index, std::uint64_t seed) override;
  /// Also keeps on the host what a `LanguageModel` reads there.
  [[nodiscard]] Tensors collate(const std::vector<Tensors>& examples) const override;

 private:
  std::shared_ptr<const TokenRows> rows_;
};

}  // namespace waypost::trainer
