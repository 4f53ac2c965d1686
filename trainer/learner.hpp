#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "trainer/config.hpp"
#include "trainer/corpus.hpp"

namespace waypost::trainer {

/// The model, its optimizer and the random state: all that training keeps in LibTorch.
class Learner {
 public:
  /// Seeds LibTorch's default generator.
  Learner(const Config& config, std::int64_t alphabet_size);
  ~Learner();
  Learner(const Learner&) = delete;
  Learner& operator=(const Learner&) = delete;

  struct Update {
    double loss = 0;
    /// Before clipping. If it is not finite, the weights stay as they were.
    double gradient_norm = 0;
  };
  Update train_on(const Batch& batch, double learning_rate);

  /// The mean loss over every target, whatever the batch size.
  double evaluate(const Batch& windows);

  [[nodiscard]] std::int64_t parameter_count() const;

  void save(const std::filesystem::path& folder) const;
  /// From here on, training goes bit for bit as it would have gone after `save`.
  void load(const std::filesystem::path& folder);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace waypost::trainer
