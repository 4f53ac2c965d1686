#include "trainer/distributed/collectives.hpp"

#include <future>
#include <thread>

#include <torch/utils.h>

#include "trainer/base/blocking_queue.hpp"
#include "trainer/distributed/process_group.hpp"
#include "trainer/distributed/watchdog.hpp"

namespace waypost::trainer {
namespace {

template <typename Value>
std::span<Value> memory_of(const torch::Tensor& tensor) {
  return {static_cast<Value*>(tensor.data_ptr()), tensor.nbytes() / sizeof(Value)};
}

/// Runs the operations on a thread, in order. Tensors of another device go through the host's
/// memory, and those of 16 bits are added in fp32.
class HostCollectives : public Collectives {
 public:
  /// A null `transport` stands for one rank on its own, for which there is nothing to do.
  explicit HostCollectives(Transport* transport) : transport_(transport) {
    if (transport == nullptr) return;
    thread_ = std::jthread([this] {
      while (auto task = tasks_.pop()) {
        const Watchdog::Waiting waiting;
        (*task)();
      }
    });
  }

  ~HostCollectives() override { tasks_.close(); }

  [[nodiscard]] const char* name() const override {
    return transport_ == nullptr ? "none" : transport_->name();
  }

  Wait all_reduce(const torch::Tensor& values) override {
    const bool is_double = values.scalar_type() == torch::kDouble;
    return start(values, is_double ? torch::kDouble : torch::kFloat,
                 [this, is_double](const torch::Tensor& on_host) {
                   is_double ? transport_->all_reduce(memory_of<double>(on_host))
                             : transport_->all_reduce(memory_of<float>(on_host));
                 });
  }

  Wait reduce_scatter(const torch::Tensor& parts) override {
    if (parts.scalar_type() == torch::kDouble) return all_reduce(parts);
    return start(parts, torch::kFloat, [this](const torch::Tensor& on_host) {
      transport_->reduce_scatter(memory_of<float>(on_host));
    });
  }

  Wait all_gather(const torch::Tensor& parts) override {
    return start(parts, parts.scalar_type(), [this](const torch::Tensor& on_host) {
      transport_->all_gather(memory_of<char>(on_host));
    });
  }

  Wait broadcast(const torch::Tensor& values) override {
    return start(values, values.scalar_type(), [this](const torch::Tensor& on_host) {
      transport_->broadcast(memory_of<char>(on_host));
    });
  }

 private:
  Wait start(const torch::Tensor& tensor, torch::Dtype type,
             const std::function<void(const torch::Tensor&)>& operation) {
    if (transport_ == nullptr) return [] {};
    const torch::Tensor on_host = tensor.to(torch::kCPU, type);
    std::packaged_task<void()> task([operation, on_host] { operation(on_host); });
    const std::shared_future<void> done = task.get_future();
    tasks_.push(std::move(task));
    return [done, tensor, on_host] {
      done.get();
      if (!on_host.is_same(tensor)) tensor.copy_(on_host);
    };
  }

  Transport* transport_;
  BlockingQueue<std::packaged_task<void()>> tasks_;
  std::jthread thread_;
};

}  // namespace

std::unique_ptr<Collectives> make_collectives(const World& world, torch::Device device,
                                              const TrainingArguments& arguments) {
  // One rank that shards goes through NCCL too, so that a machine with one GPU can try it.
  if (world.size() > 1 || arguments.optimizer.shard) {
    if (auto nccl = make_nccl_collectives(world, device, arguments.rank_timeout)) return nccl;
  }
  return std::make_unique<HostCollectives>(world.size() > 1 ? launched_group().transport : nullptr);
}

void copy_from_rank_0(const std::vector<torch::Tensor>& tensors, const World& world,
                      Collectives& collectives) {
  if (world.size() == 1) return;
  const torch::NoGradGuard no_gradients;
  for (const torch::Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.numel() == 0) continue;
    const torch::Tensor plain = tensor.contiguous();
    // As bytes, since NCCL lacks some types.
    collectives.broadcast(plain.detach().view(-1).view(torch::kByte))();
    if (!plain.is_same(tensor)) tensor.copy_(plain);
  }
}

}  // namespace waypost::trainer
