#include "trainer/base/device.hpp"

#include <dlfcn.h>

#include <cstdlib>

#include <ATen/autocast_mode.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <torch/cuda.h>
#include <torch/utils.h>

#include "agent/os/gpus.hpp"
#include "store/base/environment.hpp"
#include "trainer/base/cpu_features.hpp"
#include "trainer/base/gpu_choice.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

std::size_t visible_gpus() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return agent::Gpus(std::nullopt).describe().size();
  return agent::Gpus(visible).describe().size();
}

torch::Device named_device(const std::string& name, const GpuChoice& choice) {
  const bool is_open = name == "auto" || name == "cuda";
  if (const std::string only = choice.only_visible(); is_open && !only.empty())
    setenv("CUDA_VISIBLE_DEVICES", only.c_str(), /*replace=*/1);
  if (name == "cpu") return torch::kCPU;
  const int gpus = static_cast<unsigned char>(torch::cuda::device_count());
  if (gpus > 0 && is_open)
    return {torch::kCUDA, static_cast<torch::DeviceIndex>(choice.index_among(gpus))};
  if (name.starts_with("cuda") && at::detail::getCUDAHooks().hasCUDART()) {
    const int index = store::parse_number<int>(name.substr(name.find(':') + 1)).value_or(0);
    require(index < gpus, "there is no device ", store::in_quotes(name), ", since CUDA shows ",
            store::pluralize(static_cast<std::uint64_t>(gpus), "GPU"),
            " here; check the job's GPUs, the driver and CUDA_VISIBLE_DEVICES, or use device=auto");
    if (name == concat("cuda:", index))
      return {torch::kCUDA, static_cast<torch::DeviceIndex>(index)};
  }
  try {
    return torch::empty({1}, torch::Device(name == "auto" ? "cpu" : name)).device();
  } catch (const std::exception&) {
    throw Error(ErrorKind::invalid,
                concat("this LibTorch has no device ", store::in_quotes(name), " here; use ",
                       "device=auto, or build the trainer against a PyTorch that has it"));
  }
}

}  // namespace

void require_device_name(const std::string& name) try {
  if (name != "auto") static_cast<void>(torch::Device(name));
} catch (const std::exception&) {
  throw Error(ErrorKind::invalid,
              concat("there is no device ", store::in_quotes(name), "; use auto, cpu or cuda"));
}

torch::Device take_device(const std::string& name, const World& world) {
  require_device_name(name);
  const GpuChoice choice(
      [](const std::string& variable) { return store::get_env(variable.c_str()); },
      world.size() > 1 ? std::optional(world.local_rank()) : std::nullopt);
  const torch::Device device = named_device(name, choice);
  if (device.is_cuda()) c10::impl::VirtualGuardImpl(device.type()).setDevice(device);
  return device;
}

torch::Device choose_device(const TrainingArguments& arguments, const World& world) {
  torch::Device device = torch::kCPU;
  world.together([&] { device = take_device(arguments.device, world); });
  if (arguments.tf32 && device.is_cuda()) at::globalContext().setAllowTF32CuBLAS(true);
  if (world.rank() != 0 || !device.is_cpu()) return device;
  if (const std::size_t gpus = arguments.device == "auto" ? visible_gpus() : 0; gpus > 0) {
    print_message(
        arguments.tracking,
        concat("waypost: this machine has ", store::pluralize(gpus, "GPU"), " that this LibTorch ",
               "cannot use, so training runs on the CPU; build the trainer against a PyTorch ",
               "for CUDA, as the manual's page \"Install\" shows, or set device=cpu"));
  }
  if (arguments.precision == Precision::bf16 && !has_native_bf16()) {
    print_message(
        arguments.tracking,
        "waypost: this CPU has no native bf16 (AVX-512 BF16 or AMX), so precision=fp32 is faster");
  }
  return device;
}

// The driver is asked, because NVML's sizes are those of whole cards and not of MIG instances.
std::uint64_t gpu_memory_bytes(torch::Device device) {
  void* const driver = device.is_cuda() ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : nullptr;
  if (driver == nullptr) return 0;
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto size =
      reinterpret_cast<int (*)(std::size_t*, int)>(dlsym(driver, "cuDeviceTotalMem_v2"));
  int handle = 0;
  std::size_t bytes = 0;
  const bool is_known = get != nullptr && size != nullptr && get(&handle, device.index()) == 0 &&
                        size(&bytes, handle) == 0;
  return is_known ? bytes : 0;
}

torch::Tensor to_device(const torch::Tensor& tensor, torch::Device device) {
  if (!device.is_cuda() || !tensor.is_cpu() || tensor.layout() != torch::kStrided)
    return tensor.to(device);
  // A copy from pageable memory may wait. LibTorch keeps pinned memory until its copy is done.
  const torch::Tensor dense = tensor.is_non_overlapping_and_dense() ? tensor : tensor.contiguous();
  return dense.pin_memory().to(device, /*non_blocking=*/true);
}

Tensors to_device(Tensors tensors, torch::Device device) {
  for (auto& [name, tensor] : tensors) {
    if (!name.starts_with(host_prefix)) tensor = to_device(tensor, device);
  }
  return tensors;
}

Autocast::Autocast(Precision precision, torch::Device device)
    : type_(device.type()), is_enabled_(precision == Precision::bf16) {
  if (!is_enabled_) return;
  at::autocast::set_autocast_dtype(type_, at::kBFloat16);
  at::autocast::set_autocast_enabled(type_, true);
}

Autocast::~Autocast() {
  if (!is_enabled_) return;
  at::autocast::set_autocast_enabled(type_, false);
  at::autocast::clear_cache();  // It holds copies of weights that are about to change.
}

}  // namespace waypost::trainer
