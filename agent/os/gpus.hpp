// Reads the state of NVIDIA's GPUs through NVML, for the `sys.gpu.*` metrics and the detail `gpus`.
// The driver's library is loaded at run time, so Waypost builds and runs without it. The trainer
// also compiles gpus.cpp, so that file may depend on nothing else in agent/.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/base/json.hpp"

namespace waypost::agent {

/// One value for each metric, by the metric's name.
using MetricSamples = std::map<std::string, double>;

/// The GPUs that this process may use. Without NVML there are none. A failing driver causes no
/// exception, but a stuck one can block any call.
class Gpus {
 public:
  /// Finds the GPUs that `visible` names, which is the value of `CUDA_VISIBLE_DEVICES`, or all of
  /// them if that is unset. Loading the library can take a second.
  explicit Gpus(const std::optional<std::string>& visible);

  /// Returns the value of the detail `gpus`, which is a list with a map for each GPU.
  [[nodiscard]] Json describe() const;
  /// Adds `sys.gpu.N.*` to `samples`, in NVML's units. What a GPU cannot report is left out.
  void read(MetricSamples& samples) const;

 private:
  struct Device {
    unsigned index = 0;
    void* handle = nullptr;
  };

  /// Calls an NVML function by name, and returns whether it exists and succeeded. The arguments'
  /// types must be exactly those of its C declaration.
  template <typename... Arguments>
  bool call(const char* function, Arguments... arguments) const;
  [[nodiscard]] std::string text_of(const char* function, const Device& device) const;

  void* library_ = nullptr;
  std::vector<Device> devices_;
};

}  // namespace waypost::agent
