// `Collectives` between GPUs, through LibTorch's own process group for NCCL.

#include "trainer/distributed/collectives.hpp"

#ifdef WAYPOST_TORCH_CUDA

#include <set>

#include <ATen/cuda/CUDAContext.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "trainer/base/messages.hpp"
#include "trainer/distributed/process_group.hpp"

namespace waypost::trainer {
namespace {

class NcclCollectives : public Collectives {
 public:
  explicit NcclCollectives(c10::intrusive_ptr<c10d::ProcessGroupNCCL> group)
      : group_(std::move(group)) {}

  /// A shutdown waits for all operations, and after a failure some may never end.
  ~NcclCollectives() override {
    if (World::has_failed_together() || std::uncaught_exceptions() > 0) {
      group_->abort();
    } else {
      group_->shutdown();
    }
  }

  [[nodiscard]] const char* name() const override { return "nccl"; }

  Wait all_reduce(const torch::Tensor& values) override {
    std::vector tensors{values};
    return wait_for(group_->allreduce(tensors), values);
  }

  Wait reduce_scatter(const torch::Tensor& parts) override {
    auto [own, all] = own_part_and_all(parts);
    return wait_for(group_->_reduce_scatter_base(own, all), parts);
  }

  Wait all_gather(const torch::Tensor& parts) override {
    auto [own, all] = own_part_and_all(parts);
    return wait_for(group_->_allgather_base(all, own), parts);
  }

  Wait broadcast(const torch::Tensor& values) override {
    std::vector tensors{values};
    return wait_for(group_->broadcast(tensors), values);
  }

 private:
  /// The tensor is kept, so that its memory is not used again before the stream has waited.
  static Wait wait_for(const c10::intrusive_ptr<c10d::Work>& work, const torch::Tensor& kept) {
    return [work, kept] { work->wait(); };
  }

  /// NCCL works in place if one buffer is this rank's part of the other.
  [[nodiscard]] std::pair<torch::Tensor, torch::Tensor> own_part_and_all(
      const torch::Tensor& parts) const {
    return {parts.view({group_->getSize(), -1})[group_->getRank()], parts};
  }

  c10::intrusive_ptr<c10d::ProcessGroupNCCL> group_;
};

/// Returns the card's UUID, or nothing for a device that NCCL cannot use, such as a slice of MIG.
std::string card_of(torch::Device device) {
  if (!device.is_cuda()) return "";
  const cudaDeviceProp* const card = at::cuda::getDeviceProperties(device.index());
  if (std::string_view(card->name).find("MIG") != std::string_view::npos) return "";
  return {card->uuid.bytes, sizeof card->uuid.bytes};
}

/// Collective. NCCL's ranks meet at a store, which rank 0 serves.
c10::intrusive_ptr<c10d::TCPStore> shared_store(const World& world) {
  const Interface interface = world.size() > 1 ? launched_group().interface : Interface();
  Socket listener;
  world.together([&] {
    if (world.rank() == 0) listener = listen_on(interface);
  });
  const std::string host = world.broadcast(interface.published);
  const std::string port = world.broadcast(std::to_string(world.rank() == 0 ? listener.port() : 0));
  c10::intrusive_ptr<c10d::TCPStore> opened;
  world.together([&] {
    opened =
        open_store(host, store::parse_number<std::uint16_t>(port).value(), std::move(listener));
  });
  return opened;
}

}  // namespace

std::unique_ptr<Collectives> make_nccl_collectives(const World& world, torch::Device device,
                                                   std::int64_t timeout_seconds) {
  const std::vector<std::string> cards = world.gather(card_of(device));
  const std::set<std::string> distinct(cards.begin(), cards.end());
  if (distinct.contains("") || distinct.size() < cards.size()) {
    if (world.rank() == 0 && world.size() > 1 && device.is_cuda()) {
      print_message({},
                    "waypost: NCCL needs a whole GPU for each rank, so gradients go through the "
                    "host, which is slow; start one rank for each GPU");
    }
    return nullptr;
  }
  const auto options = c10d::ProcessGroupNCCL::Options::create();
  // The watchdog can name the rank that hangs, so its limit comes before NCCL's.
  options->timeout = std::chrono::seconds(timeout_seconds > 0 ? timeout_seconds + 120 : 30'000'000);
  const auto meeting_place = shared_store(world);
  std::unique_ptr<Collectives> made;
  world.together([&] {
    made = std::make_unique<NcclCollectives>(c10::make_intrusive<c10d::ProcessGroupNCCL>(
        meeting_place, world.rank(), world.size(), options));
  });
  // NCCL connects at its first operation. A failure should show before the run starts.
  world.together([&] {
    const torch::Tensor ranks = torch::ones({1}, device);
    made->all_reduce(ranks)();
    require(ranks.item<int>() == world.size(), "NCCL gave a wrong sum; check its installation");
  });
  return made;
}

}  // namespace waypost::trainer

#else

std::unique_ptr<waypost::trainer::Collectives> waypost::trainer::make_nccl_collectives(
    const World& /*world*/, torch::Device /*device*/, std::int64_t /*timeout_seconds*/) {
  return nullptr;
}

#endif
