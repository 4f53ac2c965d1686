// Implements `World` of <waypost/trainer/world.hpp> over the process group's transport. In a world
// of one rank, every collective does nothing.

#include <sched.h>

#include <algorithm>

#include <ATen/Parallel.h>
#include <waypost/trainer/world.hpp>

#include "store/base/process.hpp"
#include "store/config/settings.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/distributed/process_group.hpp"
#include "trainer/distributed/watchdog.hpp"

namespace waypost {
namespace {

/// Is null until `World::launched` has connected several ranks.
trainer::ProcessGroup* connected_group = nullptr;

/// Ranks that have the same host and the same set of cores divide those cores among themselves.
void divide_cores(const World& world) {
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  const std::string affinity =
      store::host_name().append(reinterpret_cast<const char*>(&cores), sizeof cores);
  const auto sharers = static_cast<int>(std::ranges::count(world.gather(affinity), affinity));
  if (store::get_env("OMP_NUM_THREADS").empty())
    at::set_num_threads(std::clamp(CPU_COUNT(&cores) / sharers, 1, at::get_num_threads()));
}

}  // namespace

World World::launched() {
  static const World world = [] {
    trainer::ProcessGroup& group = trainer::launched_group();
    World made;
    if (group.transport == nullptr) return made;
    connected_group = &group;
    made.rank_ = group.transport->rank();
    made.size_ = group.transport->size();
    const auto own = group.hosts.begin() + made.rank_;
    made.local_rank_ = static_cast<int>(std::count(group.hosts.begin(), own, *own));
    divide_cores(made);
    return made;
  }();
  return world;
}

void World::sum(std::span<float> values) const {
  const trainer::Watchdog::Waiting waiting;
  if (size_ > 1) connected_group->transport->all_reduce(values);
}

void World::sum(std::span<double> values) const {
  const trainer::Watchdog::Waiting waiting;
  if (size_ > 1) connected_group->transport->all_reduce(values);
}

void World::broadcast(std::span<char> bytes) const {
  const trainer::Watchdog::Waiting waiting;
  if (size_ > 1) connected_group->transport->broadcast(bytes);
}

std::string World::broadcast(std::string text) const {
  std::size_t bytes = text.size();
  broadcast(std::span(reinterpret_cast<char*>(&bytes), sizeof bytes));
  text.resize(bytes);
  broadcast(std::span(text));
  return text;
}

std::vector<std::string> World::gather(std::string text) const {
  if (size_ == 1) return {std::move(text)};
  const trainer::Watchdog::Waiting waiting;
  return trainer::gather_texts(*connected_group->transport, text);
}

void World::together(const std::function<void()>& work) const {
  if (size_ == 1) {
    work();
    return;
  }
  // A failure travels as its kind in one byte, followed by its message.
  std::string failure;
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
    const Error error = trainer::current_error();
    failure = static_cast<char>(error.kind()) + std::string(error.what());
  }
  double failures = failure.empty() ? 0 : 1;
  sum(std::span(&failures, 1));
  // Work that cleans up after a shared failure, inside its handler, does not end that failure.
  bool& is_shared = connected_group->is_failure_shared;
  is_shared = failures > 0 || (is_shared && std::current_exception());
  if (failures == 0) return;
  const std::vector<std::string> all = gather(failure);
  if (thrown) std::rethrow_exception(thrown);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  throw Error(
      static_cast<ErrorKind>(first->front()),
      (first == all.begin() ? "" : concat("rank ", first - all.begin(), ": ")) + first->substr(1));
}

bool World::has_failed_together() {
  return connected_group != nullptr && connected_group->is_failure_shared;
}

}  // namespace waypost
