// Stands in for NVIDIA's management library, with two cards. The second cannot tell its power.

#include <cstdint>
#include <string>

namespace {

constexpr int not_supported = 3;

unsigned index_of(const void* device) { return *static_cast<const unsigned*>(device); }

int put(const std::string& text, char* into, unsigned length) {
  into[text.copy(into, length - 1)] = '\0';
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): these are NVML's.
extern "C" {

int nvmlInit_v2() { return 0; }

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 2;
  return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void** device) {
  *device = new unsigned(index);
  return 0;
}

int nvmlDeviceGetName(void* /*device*/, char* name, unsigned length) {
  return put("Stand-in", name, length);
}

int nvmlDeviceGetUUID(void* device, char* uuid, unsigned length) {
  return put("GPU-" + std::to_string(index_of(device)), uuid, length);
}

int nvmlDeviceGetMemoryInfo(void* /*device*/, std::uint64_t* total_free_used) {
  total_free_used[0] = 8000;
  total_free_used[1] = 6000;
  total_free_used[2] = 2000;
  return 0;
}

int nvmlDeviceGetUtilizationRates(void* device, unsigned* gpu_and_memory) {
  gpu_and_memory[0] = 90 + index_of(device);
  gpu_and_memory[1] = 40;
  return 0;
}

int nvmlDeviceGetPowerUsage(void* device, unsigned* milliwatts) {
  *milliwatts = 250'000;
  return index_of(device) == 0 ? 0 : not_supported;
}

int nvmlDeviceGetTemperature(void* /*device*/, int /*sensor*/, unsigned* celsius) {
  *celsius = 61;
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
