#pragma once

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/data.hpp>
#include <waypost/trainer/world.hpp>

namespace waypost::trainer {

/// Rank 0 warns of a choice that is slower than it need be. Throws `invalid`.
torch::Device choose_device(const TrainingArguments& arguments, const World& world);

Tensors to_device(Tensors tensors, torch::Device device);

/// Gives every rank the values that rank 0 has.
void copy_from_rank_0(const std::vector<torch::Tensor>& tensors, const World& world);

/// For one forward pass.
class Autocast {
 public:
  Autocast(Precision precision, torch::Device device);
  ~Autocast();
  Autocast(const Autocast&) = delete;
  Autocast& operator=(const Autocast&) = delete;

 private:
  torch::DeviceType type_;
  bool is_enabled_;
};

}  // namespace waypost::trainer
