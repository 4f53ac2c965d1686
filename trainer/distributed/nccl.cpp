// `Collectives` between GPUs, through LibTorch's own process group for NCCL.

#include "trainer/distributed/collectives.hpp"

#ifdef WAYPOST_TORCH_CUDA

#include <algorithm>
#include <set>
#include <thread>

#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "trainer/base/blocking_queue.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/distributed/process_group.hpp"
#include "trainer/distributed/watchdog.hpp"

namespace waypost::trainer {
namespace {

/// Tells the watchdog while the GPU waits for other ranks. The host does not wait with it, but goes
/// on until CUDA's queue is full, and then blocks in whichever call comes next.
class StreamWaits {
 public:
  explicit StreamWaits(torch::Device device)
      : thread_([this, device](const std::stop_token& stop) { follow(device, stop); }) {}
  ~StreamWaits() { ends_.close(); }

  /// Notes that the current stream has just been told to wait.
  void add() {
    at::cuda::CUDAEvent end;
    end.record();
    ends_.push(std::move(end));
  }

 private:
  void follow(torch::Device device, const std::stop_token& stop) try {
    const c10::cuda::CUDAGuard on_its_device(device);
    while (const auto end = ends_.pop()) {
      const Watchdog::Waiting waiting;
      while (!stop.stop_requested() && !end->query())
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  } catch (const c10::Error&) {
    return;  // The GPU has failed, and the training thread's next call reports that.
  }

  BlockingQueue<at::cuda::CUDAEvent> ends_;
  std::jthread thread_;
};

class NcclCollectives : public Collectives {
 public:
  NcclCollectives(c10::intrusive_ptr<c10d::ProcessGroupNCCL> group, torch::Device device)
      : group_(std::move(group)), waits_(device) {}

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
  Wait wait_for(const c10::intrusive_ptr<c10d::Work>& work, const torch::Tensor& kept) {
    return [this, work, kept] {
      work->wait();
      waits_.add();
    };
  }

  /// NCCL works in place if one buffer is this rank's part of the other.
  [[nodiscard]] std::pair<torch::Tensor, torch::Tensor> own_part_and_all(
      const torch::Tensor& parts) const {
    return {parts.view({group_->getSize(), -1})[group_->getRank()], parts};
  }

  c10::intrusive_ptr<c10d::ProcessGroupNCCL> group_;
  StreamWaits waits_;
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
    made =
        std::make_unique<NcclCollectives>(c10::make_intrusive<c10d::ProcessGroupNCCL>(
                                              meeting_place, world.rank(), world.size(), options),
                                          device);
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
