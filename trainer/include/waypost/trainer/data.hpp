#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <torch/types.h>
#include <waypost/error.hpp>

namespace waypost {

/// An example, a batch, or a model's weights.
using Tensors = std::map<std::string, torch::Tensor>;

/// Marks a place in `labels` that no loss counts. LibTorch's losses ignore it by default.
inline constexpr std::int64_t no_label = -100;

/// The same examples on every rank. A thread of the trainer's reads them ahead of the model, and
/// no two calls to any datasets overlap.
class WAYPOST_API Dataset {
 public:
  virtual ~Dataset() = default;

  /// Empty if it is not known. The examples are then taken in their order, until there is none.
  [[nodiscard]] virtual std::optional<std::int64_t> size() const = 0;

  /// Empty past the end. For a resumed run to equal an unbroken one, whatever is random must come
  /// from `seed`, which differs for each example and epoch, and not from LibTorch's generator.
  virtual std::optional<Tensors> example(std::int64_t index, std::uint64_t seed) = 0;

  /// Stacks the tensors of each name. Shorter ones are padded at the end: `labels` with `no_label`,
  /// and the others with 0.
  [[nodiscard]] virtual Tensors collate(const std::vector<Tensors>& examples) const;
};

/// The rows of tensors that have equally many.
class WAYPOST_API TensorDataset : public Dataset {
 public:
  explicit TensorDataset(Tensors tensors);

  [[nodiscard]] std::optional<std::int64_t> size() const override;
  std::optional<Tensors> example(std::int64_t index, std::uint64_t seed) override;

 private:
  Tensors tensors_;
};

/// Examples of unknown number that can only be read in order.
class WAYPOST_API StreamDataset : public Dataset {
 public:
  /// Gives the next example, or none at the end.
  using Next = std::function<std::optional<Tensors>()>;

  /// `open` is called for each epoch. A resumed run reads past what it has trained on.
  explicit StreamDataset(std::function<Next()> open) : open_(std::move(open)) {}

  [[nodiscard]] std::optional<std::int64_t> size() const override { return std::nullopt; }
  std::optional<Tensors> example(std::int64_t index, std::uint64_t seed) override;

 private:
  std::function<Next()> open_;
  Next next_;
  std::int64_t next_index_ = 0;
};

}  // namespace waypost
