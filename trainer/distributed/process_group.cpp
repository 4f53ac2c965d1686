#include "trainer/distributed/process_group.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include <waypost/trainer/world.hpp>

#include "store/base/files.hpp"
#include "store/base/process.hpp"
#include "store/config/settings.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/distributed/rendezvous.hpp"
#include "trainer/distributed/tcp_transport.hpp"
#include "trainer/distributed/watchdog.hpp"

namespace waypost::trainer {
namespace {

std::string variable_of_process(const std::string& name) { return store::get_env(name.c_str()); }

/// Returns null unless MPI has connected several ranks.
Transport* start_mpi() {
  if (!has_mpi_world(variable_of_process, MpiFamily::WAYPOST_MPI_FAMILY)) return nullptr;
  Dl_info library{};
  dladdr(reinterpret_cast<const void*>(&start_mpi), &library);
  const auto file = std::filesystem::path(library.dli_fname).replace_filename("libwaypost_mpi.so");
  if (!store::is_present(file)) return nullptr;
  // Global, since MPI loads parts of its own that call back into it.
  void* const module = dlopen(file.c_str(), RTLD_NOW | RTLD_GLOBAL);
  if (module == nullptr) {
    throw Error(ErrorKind::not_found,
                concat("MPI cannot be loaded (", dlerror(), "); load the MPI that Waypost was ",
                       "built with, or start the ranks with torchrun or `srun --mpi=none`"));
  }
  Transport* const mpi =
      reinterpret_cast<decltype(&waypost_start_mpi)>(dlsym(module, "waypost_start_mpi"))();
  require(mpi != nullptr, "this MPI lacks MPI_THREAD_SERIALIZED; build with another");
  if (mpi->size() > 1) return mpi;
  mpi->end(0, /*is_orderly=*/true);
  return nullptr;
}

/// MPI may work where TCP does not, so such a job goes on without the watchdog.
void watch_mpi_ranks(ProcessGroup& group) {
  Transport& mpi = *group.transport;
  group.hosts = gather_texts(mpi, store::host_name());
  std::vector<std::string> entries;
  std::vector<Link> ring;
  std::string problem;
  try {
    const std::string master = variable_of_process("MASTER_ADDR");
    if (std::ranges::count(group.hosts, group.hosts.front()) < mpi.size())
      group.interface = interface_towards(master.empty() ? group.hosts.front() : master);
    ring = connect_ranks(
        {.rank = mpi.rank(),
         .size = mpi.size(),
         .publish = [&](const std::string& entry) { entries = gather_texts(mpi, entry); },
         .look_up = [&](int rank) { return entries[static_cast<std::size_t>(rank)]; }},
        group.interface, {1}, std::chrono::seconds(20));
  } catch (const Error& error) {
    problem = error.what();
    if (entries.empty()) gather_texts(mpi, "");
  }
  problem = std::ranges::max(gather_texts(mpi, problem));
  if (problem.empty()) {
    Watchdog::of_process().start(std::move(ring.front()), mpi.rank(), group.hosts);
  } else if (mpi.rank() == 0) {
    print_message({}, "waypost: a rank that hangs will not be noticed, because " + problem);
  }
}

/// Runs beside the wait for the other ranks, which nothing can interrupt. It says what the wait is
/// for, and ends the process if the wait outlasts a stop signal by some seconds.
void attend_joining(const std::stop_token& joined, const Rendezvous& plan) {
  std::mutex unshared;
  std::unique_lock lock(unshared);
  std::condition_variable_any timer;
  for (int seconds = 1, since_signal = 0;; ++seconds) {
    if (timer.wait_for(lock, joined, std::chrono::seconds(1),
                       [&] { return joined.stop_requested(); }))
      return;
    if (StopSignals::has_come() && ++since_signal > 5) _exit(preempted_exit_status);
    if (seconds != 15) continue;
    print_message({}, concat("waypost: rank ", plan.rank, " of ", plan.size, " is waiting for the ",
                             "others at ", plan.master, ":", plan.port,
                             "; to train alone, unset WORLD_SIZE or set data_parallel=false"));
  }
}

void connect_by_tcp(ProcessGroup& group, const Rendezvous& plan) {
  const std::jthread attendant(attend_joining, std::cref(plan));
  if (!plan.is_on_one_host) group.interface = interface_towards(plan.master);
  const auto entries = open_store(
      plan.master, plan.port, plan.serves_store ? listen_on(group.interface, plan.port) : Socket());
  const auto key_of = [&](int rank) { return concat("waypost/", plan.prefix, "/", rank); };
  const auto publish = [&](const std::string& entry) {
    entries->set(key_of(plan.rank), std::vector<std::uint8_t>(entry.begin(), entry.end()));
  };
  const auto look_up = [&](int rank) {
    if (!entries->check({key_of(rank)})) return std::string();
    const std::vector<std::uint8_t> entry = entries->get(key_of(rank));
    return std::string(entry.begin(), entry.end());
  };
  // The last link is the watchdog's.
  std::vector<int> distances = transport_distances(plan.size);
  distances.push_back(1);
  std::vector<Link> links = connect_ranks({plan.rank, plan.size, publish, look_up}, group.interface,
                                          distances, join_timeout);
  Link ring = std::move(links.back());
  links.pop_back();
  group.transport = make_tcp_transport(plan.rank, plan.size, std::move(links), [](int rank) {
                      Watchdog::of_process().lose(rank);
                    }).release();
  // Once this has returned, no rank needs the store any more.
  group.hosts = gather_texts(*group.transport, store::host_name());
  Watchdog::of_process().start(std::move(ring), plan.rank, group.hosts);
}

void leave_group(int status, void* joined) {
  const auto* const group = static_cast<ProcessGroup*>(joined);
  const bool is_orderly =
      status == 0 || status == preempted_exit_status || group->is_failure_shared;
  if (is_orderly) Watchdog::of_process().say_goodbye();
  group->transport->end(status, is_orderly);
}

ProcessGroup* join_group() {
  auto group = std::make_unique<ProcessGroup>(start_mpi());
  if (group->transport != nullptr) {
    watch_mpi_ranks(*group);
  } else if (const Rendezvous plan = rendezvous_from(variable_of_process); plan.size > 1) {
    connect_by_tcp(*group, plan);
  }
  if (group->transport != nullptr) on_exit(leave_group, group.get());
  return group.release();
}

}  // namespace

ProcessGroup& launched_group() {
  static ProcessGroup* const group = join_group();
  return *group;
}

std::vector<std::string> gather_texts(Transport& transport, const std::string& text) {
  const auto own = static_cast<std::size_t>(transport.rank());
  std::vector<double> sizes(static_cast<std::size_t>(transport.size()));
  sizes[own] = static_cast<double>(text.size());
  transport.all_reduce(sizes);
  const auto longest = static_cast<std::size_t>(std::ranges::max(sizes));
  std::string parts(longest * sizes.size(), '\0');
  parts.replace(own * longest, text.size(), text);
  transport.all_gather(parts);
  std::vector<std::string> texts;
  texts.reserve(sizes.size());
  for (const double size : sizes)
    texts.push_back(parts.substr(texts.size() * longest, static_cast<std::size_t>(size)));
  return texts;
}

c10::intrusive_ptr<c10d::TCPStore> open_store(const std::string& host, std::uint16_t port,
                                              Socket listener) {
  c10d::TCPStoreOptions options;
  options.port = port;
  options.isServer = listener.is_open();
  options.waitWorkers = false;
  options.timeout = join_timeout;
  if (listener.is_open()) options.masterListenFd = listener.release();
  try {
    return c10::make_intrusive<c10d::TCPStore>(host, options);
  } catch (const std::exception& error) {
    throw Error(ErrorKind::io,
                concat("the ranks cannot meet at ", host, ":", port, " (", as_error(error).what(),
                       "); check MASTER_ADDR and MASTER_PORT"));
  }
}

}  // namespace waypost::trainer
