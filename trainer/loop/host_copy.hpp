// Copies a checkpoint's tensors into the host's memory. From a GPU that happens on a stream of its
// own, beside the next step's forward and backward passes, and the host does not wait for it.
#pragma once

#include <optional>

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <waypost/trainer/data.hpp>

namespace waypost::trainer {

class HostCopier {
 public:
  explicit HostCopier(torch::Device device) : device_(device), copied_(device.type()) {
    if (device.is_cuda())
      stream_ = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
  }

  /// Starts to make `copies` equal to `tensors`. It reuses their memory, since new pages would cost
  /// more than the copy itself. `may_change_in_pass` picks the tensors that must be copied before
  /// the next forward pass, such as running statistics.
  template <typename Predicate>
  void start(Tensors& copies, const Tensors& tensors, Predicate may_change_in_pass) {
    std::erase_if(copies, [&](const auto& copy) { return !tensors.contains(copy.first); });
    for (const auto& [name, tensor] : tensors) {
      if (may_change_in_pass(tensor)) copy_into(copies[name], tensor);
    }
    if (stream_) {
      c10::Event ready(device_.type());
      ready.record(current_stream());
      ready.block(*stream_);
    }
    const c10::OptionalStreamGuard beside(stream_);
    for (const auto& [name, tensor] : tensors) {
      if (!may_change_in_pass(tensor)) copy_into(copies[name], tensor);
    }
    if (stream_) copied_.record(*stream_);
  }

  /// Makes the GPU's later work wait for the copies. Call it before the tensors are changed.
  void order_before_update() const {
    if (stream_) copied_.block(current_stream());
  }

  /// Returns once the copies can be read. Another thread may call it.
  void wait() const {
    if (!stream_) return;
    const c10::OptionalStreamGuard on_its_device(stream_);
    copied_.synchronize();
  }

 private:
  [[nodiscard]] c10::Stream current_stream() const {
    return c10::impl::VirtualGuardImpl(device_.type()).getStream(device_);
  }

  /// Where no more memory can be pinned, the copy still works, but the host waits for it.
  static torch::Tensor room_for(const torch::Tensor& tensor) try {
    return torch::empty(tensor.sizes(),
                        torch::dtype(tensor.dtype()).pinned_memory(tensor.is_cuda()));
  } catch (const c10::Error&) {
    return torch::empty(tensor.sizes(), tensor.dtype());
  }

  static void copy_into(torch::Tensor& copy, const torch::Tensor& tensor) {
    if (!copy.defined() || copy.sizes() != tensor.sizes() || copy.dtype() != tensor.dtype())
      copy = room_for(tensor);
    copy.copy_(tensor.detach(), /*non_blocking=*/tensor.is_cuda());
  }

  torch::Device device_;
  std::optional<c10::Stream> stream_;
  c10::Event copied_;
};

}  // namespace waypost::trainer
