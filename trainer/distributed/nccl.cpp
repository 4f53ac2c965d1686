// `Collectives` between GPUs, through LibTorch's own process group for NCCL.

#include "trainer/distributed/collectives.hpp"

#ifdef WAYPOST_TORCH_CUDA

#include <algorithm>
#include <set>

#include <ATen/cuda/CUDAContext.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "trainer/base/messages.hpp"
#include "trainer/distributed/process_group.hpp"
#include "trainer/distributed/watchdog.hpp"

namespace waypost::trainer {
namespace {

class NcclCollectives : public Collectives {
 public:
  explicit NcclCollectives(c10::intrusive_ptr<c10d::ProcessGroupNCCL> group)
      : group_(std::move(group)) {}

  /// A shutdown waits for all operations, and after a failure some may never end.
  ~NcclCollectives() override {
    try {
      if (World::has_failed_together() || std::uncaught_exceptions() > 0) {
        group_->abort();
      } else {
        group_->shutdown();
      }
    } catch (const std::exception& error) {
      print_message({}, concat("waypost: NCCL did not close: ", as_error(error).what()));
      // The group's destructor would try again, and its exception would end the process.
      std::ignore = group_.release();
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

/// Collective. NCCL connects at its first operation, so this makes a failure show before the run
/// starts. A rank that fails cannot tell the others, which may be waiting inside NCCL with no
/// limit. Their watchdogs end them when it exits.
void connect_gpus(Collectives& collectives, const World& world, torch::Device device) {
  const torch::Tensor ranks = torch::ones({1}, device);
  const Watchdog::Waiting waiting;
  try {
    collectives.all_reduce(ranks)();
  } catch (const c10::Error& error) {
    // The cause is in the last of several lines.
    std::string cause = error.msg();
    std::ranges::replace(cause, '\n', ' ');
    throw Error(ErrorKind::io,
                concat("rank ", world.rank(), " cannot connect by NCCL (", cause,
                       "); NCCL_DEBUG=INFO shows more. If Slurm hides the tasks' GPUs from each "
                       "other, ask for --gpus-per-node in place of --gpus-per-task"));
  }
  require(ranks.item<int>() == world.size(), "NCCL gave a wrong sum; check its installation");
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
  const Watchdog::WaitLimit limit(timeout_seconds);
  connect_gpus(*made, world, device);
  return made;
}

}  // namespace waypost::trainer

#else

std::unique_ptr<waypost::trainer::Collectives> waypost::trainer::make_nccl_collectives(
    const World& /*world*/, torch::Device /*device*/, std::int64_t /*timeout_seconds*/) {
  return nullptr;
}

#endif
