#include "trainer/mpi/mpi.hpp"

#include <mpi.h>

#include <algorithm>
#include <chrono>
#include <thread>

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

class StartedMpi : public Mpi {
 public:
  [[nodiscard]] int rank() const override { return ask(MPI_Comm_rank); }
  [[nodiscard]] int size() const override { return ask(MPI_Comm_size); }
  void sum(std::span<float> values) override { sum_as(MPI_FLOAT, values); }
  void sum(std::span<double> values) override { sum_as(MPI_DOUBLE, values); }
  void broadcast(std::span<char> bytes, int from) override {
    in_chunks(bytes, [from](char* data, int count, MPI_Request* request) {
      MPI_Ibcast(data, count, MPI_BYTE, from, MPI_COMM_WORLD, request);
    });
  }
  void finalize() override { MPI_Finalize(); }
  void abort(int status) override { MPI_Abort(MPI_COMM_WORLD, status); }

 private:
  static int ask(int (*question)(MPI_Comm, int*)) {
    int answer = 0;
    question(MPI_COMM_WORLD, &answer);
    return answer;
  }
};

}  // namespace
}  // namespace waypost::trainer

waypost::trainer::Mpi* waypost_start_mpi() {
  int level = MPI_THREAD_SINGLE;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level);
  // Never destroyed: it is needed during `exit`.
  return level < MPI_THREAD_SERIALIZED ? nullptr : new waypost::trainer::StartedMpi;
}
