// The `Transport` of an MPI world, as the module libwaypost_mpi.so. An error in MPI ends every
// rank.

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstring>
#include <thread>

#include "trainer/distributed/transport.hpp"

namespace waypost::trainer {
namespace {

using namespace std::chrono_literals;

/// MPI's own waits spin, and would take a core from the backward pass or from a slower rank.
void wait_without_spinning(MPI_Request& request) {
  const auto start = std::chrono::steady_clock::now();
  for (int is_done = 0; MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), is_done == 0;) {
    if (std::chrono::steady_clock::now() - start < 20ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(50us);
    }
  }
}

/// Calls `begin` for each chunk of `values` and waits for it, because MPI's counts are `int`.
template <typename Value, typename Begin>
void in_chunks(std::span<Value> values, Begin begin) {
  while (!values.empty()) {
    const std::size_t count = std::min(values.size(), std::size_t{1} << 22U);
    MPI_Request request = MPI_REQUEST_NULL;
    begin(values.data(), static_cast<int>(count), &request);
    wait_without_spinning(request);
    values = values.subspan(count);
  }
}

template <typename Value>
void sum_as(MPI_Datatype type, std::span<Value> values) {
  in_chunks(values, [type](Value* data, int count, MPI_Request* request) {
    MPI_Iallreduce(MPI_IN_PLACE, data, count, type, MPI_SUM, MPI_COMM_WORLD, request);
  });
}

void broadcast_from(int from, std::span<char> bytes) {
  in_chunks(bytes, [from](char* data, int count, MPI_Request* request) {
    MPI_Ibcast(data, count, MPI_BYTE, from, MPI_COMM_WORLD, request);
  });
}

class StartedMpi : public Transport {
 public:
  [[nodiscard]] const char* name() const override { return "mpi"; }
  [[nodiscard]] int rank() const override { return ask(MPI_Comm_rank); }
  [[nodiscard]] int size() const override { return ask(MPI_Comm_size); }
  void all_reduce(std::span<float> values) override { sum_as(MPI_FLOAT, values); }
  void all_reduce(std::span<double> values) override { sum_as(MPI_DOUBLE, values); }

  void reduce_scatter(std::span<float> parts) override {
    const std::size_t count = parts.size() / static_cast<std::size_t>(size());
    if (count > INT_MAX) {
      all_reduce(parts);
      return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ireduce_scatter_block(MPI_IN_PLACE, parts.data(), static_cast<int>(count), MPI_FLOAT,
                              MPI_SUM, MPI_COMM_WORLD, &request);
    wait_without_spinning(request);
    // MPI leaves the sum at the start.
    std::memmove(parts.data() + (count * static_cast<std::size_t>(rank())), parts.data(),
                 count * sizeof(float));
  }

  void all_gather(std::span<char> parts) override {
    const std::size_t count = parts.size() / static_cast<std::size_t>(size());
    if (count > INT_MAX) {
      for (int from = 0; from < size(); ++from)
        broadcast_from(from, parts.subspan(count * static_cast<std::size_t>(from), count));
      return;
    }
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, parts.data(), static_cast<int>(count),
                   MPI_BYTE, MPI_COMM_WORLD, &request);
    wait_without_spinning(request);
  }

  void broadcast(std::span<char> bytes) override { broadcast_from(0, bytes); }

  /// `MPI_Finalize` waits for all ranks, so a rank that fails alone must abort.
  void end(int status, bool is_orderly) override {
    is_orderly ? MPI_Finalize() : MPI_Abort(MPI_COMM_WORLD, status);
  }

 private:
  static int ask(int (*question)(MPI_Comm, int*)) {
    int answer = 0;
    question(MPI_COMM_WORLD, &answer);
    return answer;
  }
};

}  // namespace
}  // namespace waypost::trainer

waypost::trainer::Transport* waypost_start_mpi() {
  int level = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  // Never destroyed: it is needed during `exit`.
  return level < MPI_THREAD_SERIALIZED ? nullptr : new waypost::trainer::StartedMpi;
}
