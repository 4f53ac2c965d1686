// Where tensors live and which precision they compute in: the choice of a device, moves between
// devices and ranks, and autocast.
#pragma once

#include <waypost/trainer/arguments.hpp>
#include <waypost/trainer/data.hpp>
#include <waypost/trainer/world.hpp>

namespace waypost::trainer {

/// Throws `invalid` unless `name` could be that of a device, on this machine or another.
WAYPOST_API void require_device_name(const std::string& name);

/// Returns this rank's device and makes it the thread's current one. It must come before any other
/// use of CUDA, which even `torch::manual_seed` is. Throws `invalid` if there is no such device.
WAYPOST_API torch::Device take_device(const std::string& name, const World& world);

/// Collective. Calls `take_device`, and applies `tf32`. Rank 0 warns if a GPU goes unused, or if
/// bf16 would be slower than fp32.
torch::Device choose_device(const TrainingArguments& arguments, const World& world);

/// Returns the size of a CUDA device's memory, or 0 if it is unknown. The device must have been
/// taken.
WAYPOST_API std::uint64_t gpu_memory_bytes(torch::Device device);

/// A batch's tensors whose names begin with this are not moved to the device.
inline constexpr std::string_view host_prefix = "host/";

/// A copy to a GPU is only queued, on its current stream. The source may be freed at once, but if
/// it is pinned already it must not be written to.
WAYPOST_API torch::Tensor to_device(const torch::Tensor& tensor, torch::Device device);
WAYPOST_API Tensors to_device(Tensors tensors, torch::Device device);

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
