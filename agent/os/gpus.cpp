#include "agent/os/gpus.hpp"

#include <dlfcn.h>

#include <array>

#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

// The layouts of `nvmlMemory_t` and `nvmlUtilization_t`.
struct GpuMemory {
  unsigned long long total = 0;
  unsigned long long free = 0;
  unsigned long long used = 0;
};
struct GpuUse {
  unsigned gpu = 0;
  unsigned memory = 0;
};

bool is_named_in(const std::string& visible, unsigned index, const std::string& uuid) {
  for (const std::string_view name : store::split(visible)) {
    if (name.starts_with('-')) break;  // CUDA ignores all that follows an invalid index.
    if (name == std::to_string(index) || (name.starts_with("GPU-") && uuid.starts_with(name)))
      return true;
  }
  return false;
}

}  // namespace

template <typename... Arguments>
bool Gpus::call(const char* function, Arguments... arguments) const {
  void* const address = dlsym(library_, function);
  return address != nullptr && reinterpret_cast<int (*)(Arguments...)>(address)(arguments...) == 0;
}

std::string Gpus::text_of(const char* function, const Device& device) const {
  std::array<char, 128> text{};
  call(function, device.handle, text.data(), static_cast<unsigned>(text.size() - 1));
  return text.data();
}

// NVML is never shut down or unloaded, since the program may be using it too.
Gpus::Gpus(const std::optional<std::string>& visible)
    : library_(dlopen("libnvidia-ml.so.1", RTLD_LAZY)) {
  unsigned count = 0;
  if (library_ == nullptr || !call("nvmlInit_v2") || !call("nvmlDeviceGetCount_v2", &count)) return;
  for (Device device; device.index < count; ++device.index) {
    if (!call("nvmlDeviceGetHandleByIndex_v2", device.index, &device.handle)) continue;
    if (!visible || is_named_in(*visible, device.index, text_of("nvmlDeviceGetUUID", device)))
      devices_.push_back(device);
  }
}

Json Gpus::describe() const {
  Json list = Json::array();
  for (const Device& device : devices_) {
    GpuMemory memory;
    unsigned power_limit = 0;
    call("nvmlDeviceGetMemoryInfo", device.handle, &memory);
    call("nvmlDeviceGetPowerManagementLimit", device.handle, &power_limit);
    list.push_back({{"gpu_index", device.index},
                    {"name", text_of("nvmlDeviceGetName", device)},
                    {"uuid", text_of("nvmlDeviceGetUUID", device)},
                    {"total_memory", memory.total},
                    {"power_limit", power_limit}});
  }
  return list;
}

void Gpus::read(MetricSamples& samples) const {
  for (const Device& device : devices_) {
    const auto add = [&](const char* name, auto value) {
      samples[concat("sys.gpu.", device.index, ".", name)] = static_cast<double>(value);
    };
    if (GpuUse use; call("nvmlDeviceGetUtilizationRates", device.handle, &use)) {
      add("gpu_utilization", use.gpu);
      add("memory_utilization", use.memory);
    }
    if (GpuMemory memory;
        call("nvmlDeviceGetMemoryInfo", device.handle, &memory) && memory.total > 0) {
      add("total_memory", memory.total);
      add("free_memory", memory.free);
      add("used_memory", memory.used);
      add("percent.used_memory",
          100 * static_cast<double>(memory.used) / static_cast<double>(memory.total));
    }
    unsigned number = 0;
    if (call("nvmlDeviceGetPowerUsage", device.handle, &number)) add("power_usage", number);
    constexpr int die_sensor = 0;
    if (call("nvmlDeviceGetTemperature", device.handle, die_sensor, &number))
      add("temperature", number);
  }
}

}  // namespace waypost::agent
