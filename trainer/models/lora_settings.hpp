// The settings of lora.hpp, apart from it so that a recipe's config needs no LibTorch.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace waypost::trainer {

struct LoraSettings {
  /// 0 trains the whole model.
  std::int64_t rank = 0;
  /// A pair's output is scaled by `alpha / rank`. By default, alpha is twice the rank.
  std::optional<double> alpha{};
  double dropout = 0;
  /// The ends of the names of the layers that get a pair. With none, all but the output layer do.
  std::vector<std::string> targets{};
};

}  // namespace waypost::trainer
