// Where tensors live and which precision they compute in: the choice of a device, moves between
// devices and ranks, and autocast.
#pragma once

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/data.hpp>
#include <waypost/trainer/world.hpp>

namespace waypost::trainer {

/// Collective. Returns this rank's device, and throws `invalid` if LibTorch has no such device.
/// Rank 0 warns if a GPU goes unused, or if bf16 would be slower than fp32.
torch::Device choose_device(const TrainingArguments& arguments, const World& world);

Tensors to_device(Tensors tensors, torch::Device device);

/// Collective. Overwrites every rank's tensors with the values of rank 0.
void copy_from_rank_0(const std::vector<torch::Tensor>& tensors, const World& world);

/// Turns on bf16 autocast for this thread while it exists, if `precision` asks for that. It caches
/// bf16 copies of the weights, so it must end before they are updated.
class WAYPOST_API Autocast {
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
