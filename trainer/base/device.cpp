#include "trainer/base/device.hpp"

#include <cstdlib>

#include <ATen/autocast_mode.h>
#include <torch/cuda.h>
#include <torch/utils.h>

#include "agent/os/gpus.hpp"
#include "trainer/base/cpu_features.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

std::size_t visible_gpus() {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (visible == nullptr) return agent::Gpus(std::nullopt).describe().size();
  return agent::Gpus(visible).describe().size();
}

torch::Device named_device(const std::string& name, int local_rank) {
  const int gpus = static_cast<unsigned char>(torch::cuda::device_count());
  if (gpus > 0 && (name == "auto" || name == "cuda"))
    return {torch::kCUDA, static_cast<torch::DeviceIndex>(local_rank % gpus)};
  try {
    return torch::empty({1}, torch::Device(name == "auto" ? "cpu" : name)).device();
  } catch (const std::exception&) {
    throw Error(ErrorKind::invalid,
                concat("this LibTorch has no device ", store::in_quotes(name), " here; use ",
                       "device=auto, or build against one that has: tools/dev build --torch PATH"));
  }
}

}  // namespace

torch::Device choose_device(const TrainingArguments& arguments, const World& world) {
  torch::Device device = torch::kCPU;
  world.together([&] { device = named_device(arguments.device, world.local_rank()); });
  if (world.rank() != 0 || !device.is_cpu()) return device;
  if (const std::size_t gpus = arguments.device == "auto" ? visible_gpus() : 0; gpus > 0) {
    print_message(
        arguments.tracking,
        concat("waypost: this machine has ", store::pluralize(gpus, "GPU"), " that this LibTorch ",
               "cannot use, so training runs on the CPU; build against a CUDA LibTorch with ",
               "`tools/dev build --torch PATH`, or set device=cpu"));
  }
  if (arguments.precision == Precision::bf16 && !has_native_bf16()) {
    print_message(
        arguments.tracking,
        "waypost: this CPU has no native bf16 (AVX-512 BF16 or AMX), so precision=fp32 is faster");
  }
  return device;
}

Tensors to_device(Tensors tensors, torch::Device device) {
  for (auto& [name, tensor] : tensors) tensor = tensor.to(device);
  return tensors;
}

void copy_from_rank_0(const std::vector<torch::Tensor>& tensors, const World& world) {
  if (world.size() == 1) return;
  const torch::NoGradGuard no_gradients;
  for (const torch::Tensor& tensor : tensors) {
    if (!tensor.defined()) continue;
    const torch::Tensor plain = tensor.cpu().contiguous();
    world.broadcast(std::span(static_cast<char*>(plain.data_ptr()), plain.nbytes()));
    if (!plain.is_same(tensor)) tensor.copy_(plain);
  }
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
