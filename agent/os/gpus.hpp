#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/base/json.hpp"

namespace waypost::agent {

/// By name.
using MetricSamples = std::map<std::string, double>;

/// NVIDIA's GPUs, through the driver's NVML. Where that is not installed, there are none.
class Gpus {
 public:
  /// Loading the library can take a second. Keeps those that `visible` names, which is the value of
  /// `CUDA_VISIBLE_DEVICES`, or all if that is unset.
  explicit Gpus(const std::optional<std::string>& visible);

  /// The detail `gpus`.
  [[nodiscard]] store::Json describe() const;
  /// Adds `sys.gpu.N.*`, in NVML's units, but for what a card cannot tell.
  void read(MetricSamples& readings) const;

 private:
  struct Device {
    unsigned index = 0;
    void* handle = nullptr;
  };

  template <typename... Arguments>
  bool call(const char* function, Arguments... arguments) const;
  [[nodiscard]] std::string text_of(const char* function, const Device& device) const;

  void* library_ = nullptr;
  std::vector<Device> devices_;
};

}  // namespace waypost::agent
