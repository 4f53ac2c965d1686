// The data that a `Trainer` reads. A program uses `TensorDataset` for tensors in memory and
// `StreamDataset` for data of unknown length, or derives from `Dataset`. The trainer does the
// shuffling, the batching and the division among ranks.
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

/// Tensors by name: an example, a batch, or a model's weights.
using Tensors = std::map<std::string, torch::Tensor>;

/// Marks an element of `labels` that no loss counts. LibTorch's losses ignore it by default.
inline constexpr std::int64_t no_label = -100;

/// A dataset must give the same examples on every rank. A thread of the trainer's reads them ahead
/// of the model, and no two calls to any datasets overlap.
class WAYPOST_API Dataset {
 public:
  virtual ~Dataset() = default;

  /// Returns the number of examples, or nothing if that is unknown. The examples are then read in
  /// their order, until `example` returns nothing.
  [[nodiscard]] virtual std::optional<std::int64_t> size() const = 0;

  /// Returns nothing past the end. For a resumed run to equal an unbroken one, any randomness must
  /// come from `seed`, which differs for each example and epoch, and not from LibTorch's generator.
  virtual std::optional<Tensors> example(std::int64_t index, std::uint64_t seed) = 0;

  /// Stacks the tensors of each name. Shorter ones are padded at the end: `labels` with `no_label`,
  /// and the others with 0.
  [[nodiscard]] virtual Tensors collate(const std::vector<Tensors>& examples) const;
};

/// Example `i` is row `i` of each tensor. The constructor throws `invalid` unless all the tensors
/// have equally many rows.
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
  /// Returns the next example, or nothing at the end.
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
