// What the two sources of `trainer-probe` share. probe.cpp lists the program's commands.
#pragma once

#include <torch/types.h>

#include "store/base/json.hpp"

namespace waypost::test {

using store::Json;

/// Writes `rankN.json`, and returns the exit status.
int use_library(const Json& given);

inline Json numbers_of(const torch::Tensor& tensor) {
  const torch::Tensor flat = tensor.detach().cpu().to(torch::kDouble).contiguous();
  return std::vector(flat.data_ptr<double>(), flat.data_ptr<double>() + flat.numel());
}

}  // namespace waypost::test
