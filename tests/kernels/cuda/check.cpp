// `waypost-cuda-check`: the CUDA kernel's checks and benchmark, without LibTorch. It first runs the
// threads' work on the host. Then it exits with 77 if there is no GPU.

#include <chrono>
#include <cstdio>
#include <memory>

#include "kernels/cuda/optimizer.hpp"
#include "kernels/cuda/status.hpp"
#include "tests/kernels/update_case.hpp"

namespace waypost::kernels::cuda {
namespace {

constexpr int skipped = 77;

/// Keeps what it hands out until it goes.
class GpuMemory {
 public:
  void* zeros(std::size_t bytes) {
    void* data = nullptr;
    require_success(cudaMalloc(&data, bytes + 1));
    blocks_.emplace_back(data, cudaFree);
    require_success(cudaMemset(data, 0, bytes));
    return data;
  }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

Update placed_at(Update update, const std::array<void*, 6>& places) {
  return {update.storage, update.rule, update.size, places[0], places[1],
          places[2],      places[3],   places[4],   places[5], update.coefficients};
}

/// Returns the sum of squares.
double run_on_gpu(std::vector<UpdateCase>& cases) {
  GpuMemory memory;
  std::vector<Update> updates;
  std::vector<std::pair<Buffer*, char*>> copies;
  // With the guards.
  const auto whole = [](Buffer& buffer) {
    return std::span(static_cast<char*>(buffer.data()) - buffer.width(),
                     buffer.bytes() + (2 * buffer.width()));
  };
  for (UpdateCase& one : cases) {
    std::array<void*, 6> places{};
    std::ranges::transform(one.buffers(), places.begin(), [&](Buffer* buffer) {
      char* const copy = static_cast<char*>(memory.zeros(whole(*buffer).size()));
      require_success(
          cudaMemcpy(copy, whole(*buffer).data(), whole(*buffer).size(), cudaMemcpyHostToDevice));
      copies.emplace_back(buffer, copy);
      return copy + buffer->width();
    });
    updates.push_back(placed_at(one.update(), places));
  }
  apply_updates(updates);
  for (const auto& [buffer, copy] : copies)
    require_success(
        cudaMemcpy(whole(*buffer).data(), copy, whole(*buffer).size(), cudaMemcpyDeviceToHost));
  return sum_of_squares(updates);
}

double run_on_host(std::vector<UpdateCase>& cases) {
  apply_updates_on_host(updates_of(cases));
  return sum_of_squares_on_host(updates_of(cases));
}

void check(const char* where, double (*run)(std::vector<UpdateCase>&)) {
  for (const std::vector<UpdateCase>& before :
       {all_update_cases({0, 1, 256, 4096, 9002}), all_update_cases({17, 4097})}) {
    std::vector<UpdateCase> after = before;
    const double squares = run(after);
    double exact = 0;
    for (std::size_t index = 0; index < before.size(); ++index) {
      exact += before[index].exact_squares();
      const std::string fault = before[index].fault_of(after[index]);
      if (!fault.empty()) throw std::runtime_error(fault);
    }
    if (std::isnan(exact) ? !std::isnan(squares) : !(std::abs(squares - exact) < 1e-6 * exact))
      throw std::runtime_error("the sum of squares is wrong");
  }
  std::printf("every variant is right %s\n", where);
}

template <typename Work>
double seconds_for(Work work) {
  constexpr int rounds_to_bf16 = 50;
  work();
  require_success(cudaDeviceSynchronize());
  const auto start = std::chrono::steady_clock::now();
  for (int round = 0; round < rounds_to_bf16; ++round) work();
  require_success(cudaDeviceSynchronize());
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() /
         rounds_to_bf16;
}

void measure(Storage storage, std::size_t tensors, std::size_t size) {
  GpuMemory memory;
  const std::size_t bytes = size * (storage == Storage::fp32 ? 4 : 2);
  std::vector<Update> updates(tensors, {storage, Rule::adam, size});
  for (Update& update : updates) {
    update = placed_at(update, {memory.zeros(bytes), nullptr, memory.zeros(bytes),
                                memory.zeros(bytes), memory.zeros(bytes), nullptr});
    update.coefficients = coefficients_for(AdamSettings(), 1, 1);
  }
  // AdamW reads four buffers and writes three, and a copy reads and writes each byte.
  const std::size_t half = 7 * tensors * bytes / 2;
  const void* const from = memory.zeros(half);
  void* const to = memory.zeros(half);
  const double step = seconds_for([&] { apply_updates(updates); });
  const double copy = seconds_for(
      [&] { require_success(cudaMemcpyAsync(to, from, half, cudaMemcpyDeviceToDevice)); });
  std::printf("AdamW, %s, %3zu x %7zu: %8.1f us, %.2f times a copy of as many bytes\n",
              storage == Storage::fp32 ? "fp32" : "bf16", tensors, size, step * 1e6, step / copy);
}

int check_and_measure() {
  check("on the host", run_on_host);
  if (const std::string reason = unavailable_reason(); !reason.empty()) {
    std::printf("no GPU can be used (%s), so the rest is skipped\n", reason.c_str());
    return skipped;
  }
  check("on the GPU", run_on_gpu);
  for (const Storage storage : {Storage::fp32, Storage::bf16}) {
    for (const std::size_t tensors : {10U, 50U, 100U}) {
      for (const std::size_t size : {1024U, 65'536U, 1'048'576U}) measure(storage, tensors, size);
    }
  }
  return 0;
}

}  // namespace
}  // namespace waypost::kernels::cuda

int main() try {
  return waypost::kernels::cuda::check_and_measure();
} catch (const std::exception& error) {
  std::fprintf(stderr, "waypost-cuda-check: %s\n", error.what());
  return 1;
}
