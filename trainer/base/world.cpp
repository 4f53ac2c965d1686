// Implements `World` of <waypost/trainer/world.hpp> over the few MPI calls in mpi/mpi.hpp. MPI is
// loaded only when a launcher's variables are present. Without it, every collective does nothing.

#include <dlfcn.h>
#include <sched.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include <ATen/Parallel.h>
#include <waypost/trainer/world.hpp>

#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/mpi/mpi.hpp"

namespace waypost {
namespace {

using store::get_env;

/// Whether the last failure reached every rank, so that all of them are on their way to `exit`.
bool is_failure_shared = false;

int count_in(const char* name) { return store::parse_number<int>(get_env(name)).value_or(1); }

/// Runs at `exit`. `MPI_Finalize` waits for all ranks, so a rank that fails alone must abort.
void end_mpi(int status, void* started) {
  auto* const mpi = static_cast<trainer::Mpi*>(started);
  if (status == 0 || status == preempted_exit_status || is_failure_shared) {
    mpi->finalize();
  } else {
    mpi->abort(status);
  }
}

trainer::Mpi* start_mpi() {
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&start_mpi), &library);
  const auto file = std::filesystem::path(library.dli_fname).replace_filename("libwaypost_mpi.so");
  // Global, since MPI loads parts of its own that call back into it.
  void* const module = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr) {
    throw Error(ErrorKind::not_found, concat("several ranks need MPI, which cannot be loaded (",
                                             dlerror(), "); build Waypost where MPI is installed"));
  }
  trainer::Mpi* const mpi =
      reinterpret_cast<decltype(&waypost_start_mpi)>(dlsym(module, "waypost_start_mpi"))();
  trainer::require(mpi != nullptr, "this MPI lacks MPI_THREAD_SERIALIZED; build with another");
  on_exit(end_mpi, mpi);
  return mpi;
}

/// Throws if a launcher started several tasks. Each would otherwise train alone on all the data,
/// and write over the others' steps.
void refuse_unconnected_tasks() {
  constexpr std::array<std::array<const char*, 2>, 3> launchers{
      {{"SLURM_STEP_NUM_TASKS", "`srun --mpi=pmi2`, or MPICH's `mpirun`"},
       {"OMPI_COMM_WORLD_SIZE", "the `mpirun` of the MPI that Waypost was built with"},
       {"WORLD_SIZE", "`mpirun -n N`"}}};
  for (const auto& [name, cure] : launchers) {
    trainer::require(count_in(name) <= 1, count_in(name), " tasks were started (", name,
                     "), but MPI sees only this one; start them with ", cure,
                     ". If each task is to train by itself, set data_parallel=false");
  }
}

}  // namespace

World World::launched() {
  static const World world = [] {
    World made;
    if (count_in("PMI_SIZE") > 1 || !get_env("PMI_PORT").empty() || !get_env("PMIX_RANK").empty())
      made.mpi_ = start_mpi();
    if (made.mpi_ == nullptr || made.mpi_->size() == 1) {
      refuse_unconnected_tasks();
      return World();
    }
    made.rank_ = made.mpi_->rank();
    made.size_ = made.mpi_->size();
    made.find_neighbours();
    return made;
  }();
  return world;
}

void World::find_neighbours() {
  const std::vector<std::string> hosts = gather(store::host_name());
  local_rank_ = static_cast<int>(
      std::count(hosts.begin(), hosts.begin() + rank_, hosts[static_cast<std::size_t>(rank_)]));
  cpu_set_t cores{};
  sched_getaffinity(0, sizeof cores, &cores);
  // Ranks that have the same host and the same set of cores divide those cores among themselves.
  const std::string affinity =
      store::host_name().append(reinterpret_cast<const char*>(&cores), sizeof cores);
  const auto sharers = static_cast<int>(std::ranges::count(gather(affinity), affinity));
  if (get_env("OMP_NUM_THREADS").empty())
    at::set_num_threads(std::clamp(CPU_COUNT(&cores) / sharers, 1, at::get_num_threads()));
}

void World::sum(std::span<float> values) const {
  if (mpi_ != nullptr) mpi_->sum(values);
}

void World::sum(std::span<double> values) const {
  if (mpi_ != nullptr) mpi_->sum(values);
}

void World::broadcast(std::span<char> bytes) const {
  if (mpi_ != nullptr) mpi_->broadcast(bytes, 0);
}

std::string World::broadcast(std::string text) const {
  std::size_t bytes = text.size();
  broadcast(std::span(reinterpret_cast<char*>(&bytes), sizeof bytes));
  text.resize(bytes);
  broadcast(std::span(text));
  return text;
}

std::vector<std::string> World::gather(std::string text) const {
  std::vector<std::string> texts(static_cast<std::size_t>(size_));
  std::vector<double> sizes(texts.size());
  sizes[static_cast<std::size_t>(rank_)] = static_cast<double>(text.size());
  texts[static_cast<std::size_t>(rank_)] = std::move(text);
  sum(sizes);
  for (std::size_t from = 0; mpi_ != nullptr && from < texts.size(); ++from) {
    texts[from].resize(static_cast<std::size_t>(sizes[from]));
    mpi_->broadcast(texts[from], static_cast<int>(from));
  }
  return texts;
}

void World::together(const std::function<void()>& work) const {
  if (mpi_ == nullptr) {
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
  is_failure_shared = failures > 0 || (is_failure_shared && std::current_exception());
  if (failures == 0) return;
  const std::vector<std::string> all = gather(failure);
  if (thrown) std::rethrow_exception(thrown);
  const auto first = std::ranges::find_if_not(all, &std::string::empty);
  throw Error(
      static_cast<ErrorKind>(first->front()),
      (first == all.begin() ? "" : concat("rank ", first - all.begin(), ": ")) + first->substr(1));
}

bool World::has_failed_together() { return is_failure_shared; }

}  // namespace waypost
