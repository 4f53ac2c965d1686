// `waypost-cuda-check`: checks the CUDA kernels without LibTorch. It first runs the optimizer's
// threads on the host, and then exits with 77 if there is no GPU. On a GPU, the layers' kernels
// must agree with their work on the host, which tests/trainer/fused_test.cpp compares with
// LibTorch.

#include <cstdio>
#include <cstdlib>
#include <memory>

#include "kernels/cuda/layers.hpp"
#include "kernels/cuda/optimizer.hpp"
#include "kernels/cuda/status.hpp"
#include "tests/kernels/update_case.hpp"

namespace waypost::kernels::cuda {
namespace {

constexpr int skipped = 77;

/// Holds copies of buffers, with their guards, where a stream's kernels can use them.
class Copies {
 public:
  /// Each copy starts `offset` elements after an address that a vector could be loaded from.
  Copies(Stream stream, std::size_t offset) : stream_(stream), offset_(offset) {}

  template <typename Element = void>
  Element* of(Buffer& buffer) {
    constexpr std::size_t margin = 64;
    void* block = nullptr;
    if (stream_.is_host) {
      block = std::malloc(buffer.bytes() + (2 * margin));
    } else {
      require_success(cudaMalloc(&block, buffer.bytes() + (2 * margin)));
    }
    blocks_.emplace_back(block, [is_host = stream_.is_host](void* data) {
      is_host ? std::free(data) : static_cast<void>(cudaFree(data));
    });
    char* const place = static_cast<char*>(block) + margin + (offset_ * buffer.width());
    copy(place, buffer.data(), buffer);
    places_.emplace_back(&buffer, place);
    return reinterpret_cast<Element*>(place);
  }

  void copy_back() {
    for (const auto& [buffer, place] : places_) copy(buffer->data(), place, *buffer);
  }

 private:
  void copy(void* to, const void* from, const Buffer& buffer) const {
    to = static_cast<char*>(to) - buffer.width();
    from = static_cast<const char*>(from) - buffer.width();
    const std::size_t bytes = buffer.bytes() + (2 * buffer.width());
    if (stream_.is_host) {
      std::memcpy(to, from, bytes);
    } else {
      require_success(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
    }
  }

  Stream stream_;
  std::size_t offset_;
  std::vector<std::shared_ptr<void>> blocks_;
  std::vector<std::pair<Buffer*, char*>> places_;
};

void require(bool condition, const std::string& fault) {
  if (!condition) throw std::runtime_error(fault);
}

/// Applies the updates with a gradient factor, which their own scale makes up for unless it is NaN.
/// Returns the sum of squares.
double run_updates(std::vector<UpdateCase>& cases, float factor, Stream stream,
                   std::size_t offset) {
  Copies copies(stream, offset);
  std::vector<Update> updates;
  for (UpdateCase& one : cases) {
    updates.push_back({one.storage, one.variant->rule, one.size, copies.of(one.weights),
                       copies.of(one.lower), copies.of(one.gradients), copies.of(one.first),
                       copies.of(one.second), copies.of(one.largest), one.update().coefficients});
    if (!std::isnan(factor)) updates.back().coefficients.gradient_scale /= factor;
  }
  Buffer factors(Storage::fp32, 1);
  factors.set(0, factor);
  Buffer sums(Storage::fp32, partial_sum_count(updates));
  sum_squares(updates, copies.of<float>(sums), stream);
  apply_updates(updates, factor == 1 ? nullptr : copies.of<float>(factors), stream);
  copies.copy_back();
  require(sums.has_its_guards(), "a stray write beside the sums of squares");
  double sum = 0;
  for (std::size_t at = 0; at < partial_sum_count(updates); ++at) sum += sums.get(at);
  return sum;
}

void check_updates(const std::vector<UpdateCase>& before, Stream stream) {
  for (const auto& [factor, offset] : {std::pair(1.0F, 0U), {0.25F, 0U}, {0.25F, 1U}}) {
    std::vector<UpdateCase> after = before;
    const double squares = run_updates(after, factor, stream, offset);
    double exact = 0;
    for (std::size_t index = 0; index < before.size(); ++index) {
      exact += before[index].exact_squares();
      const std::string fault = before[index].fault_of(after[index]);
      require(fault.empty(), fault);
    }
    require(std::isnan(exact) ? std::isnan(squares) : std::abs(squares - exact) < 1e-6 * exact,
            "the sum of squares is wrong");
  }
  std::vector<UpdateCase> after = before;
  run_updates(after, NAN, stream, 0);
  for (std::size_t index = 0; index < before.size(); ++index) {
    require(
        after[index].weights == before[index].weights && after[index].first == before[index].first,
        "a factor of NaN has not stopped the update");
  }
}

void check_optimizer(const char* where, Stream stream) {
  check_updates(all_update_cases({0, 1, 256, 4096}), stream);
  check_updates(all_update_cases({17, 2049}), stream);
  // These fill more than one table, and more than one block of the sum.
  std::vector<UpdateCase> alike;
  alike.reserve(70);
  for (std::size_t index = 0; index < 70; ++index)
    alike.emplace_back(variants[1], Storage::split_bf16, index % 30 == 9 ? 40'002 : 2 * index);
  check_updates(alike, stream);
  std::printf("every variant is right %s\n", where);
}

/// Returns the results of each layer's kernel on the same seeded inputs.
std::vector<Buffer> run_layers(Storage storage, Stream stream, std::size_t offset) {
  constexpr Shape shape{5, 4800};
  constexpr std::size_t pairs = 8;
  UpdateCase inputs(variants[0], storage, shape.rows * shape.width);
  UpdateCase angles(variants[0], Storage::fp32, shape.rows * pairs);
  Buffer labels(Storage::fp32, 2 * shape.rows);
  for (std::size_t at = 0; at < 2 * shape.rows; ++at)
    labels.set_bits(at, at % 2 == 0 ? static_cast<std::uint32_t>(599 * at) : 0);
  std::vector<Buffer> results(4, inputs.weights);
  results.emplace_back(Storage::fp32, shape.rows);

  Copies copies(stream, offset);
  Copies aligned(stream, 0);
  Rows rows{shape, storage == Storage::bf16, copies.of(inputs.weights)};
  activate_gated(rows, Activation::silu, nullptr, copies.of(results[0]), stream);
  activate_gated(rows, Activation::gelu_tanh, copies.of(inputs.gradients), copies.of(results[1]),
                 stream);
  rotate(rows,
         {shape, 150, 24, pairs, copies.of<float>(angles.weights), copies.of<float>(angles.first)},
         copies.of(results[2]), stream);
  rows.data = copies.of(results[3]);
  cross_entropy(rows, {shape, nullptr, aligned.of<std::int64_t>(labels), 0, true},
                copies.of<float>(results[4]), stream);
  copies.copy_back();
  return results;
}

void check_layers(const char* where, Stream stream) {
  for (const Storage storage : {Storage::fp32, Storage::bf16}) {
    const std::vector<Buffer> wanted = run_layers(storage, {.is_host = true}, 1);
    for (const std::size_t offset : {0U, 1U}) {
      const std::vector<Buffer> got = run_layers(storage, stream, offset);
      for (std::size_t index = 0; index < got.size(); ++index) {
        const double tolerance = got[index].width() == 4 ? 1e-5 : 0x1p-7;
        bool is_right = got[index].has_its_guards();
        for (std::size_t at = 0; at < got[index].bytes() / got[index].width(); ++at) {
          is_right &= std::abs(got[index].get(at) - wanted[index].get(at)) <=
                      1e-5 + (tolerance * std::abs(wanted[index].get(at)));
        }
        require(is_right, "the layers' result " + std::to_string(index) + " is wrong " + where);
      }
    }
  }
  std::printf("the layers agree %s\n", where);
}

int check() {
  check_optimizer("on the host", {.is_host = true});
  check_layers("on the host", {.is_host = true});
  if (const std::string reason = unavailable_reason(); !reason.empty()) {
    std::printf("no GPU can be used (%s), so the rest is skipped\n", reason.c_str());
    return skipped;
  }
  check_optimizer("on the GPU", {});
  check_layers("on the GPU", {});
  return 0;
}

}  // namespace
}  // namespace waypost::kernels::cuda

int main() try { return waypost::kernels::cuda::check(); } catch (const std::exception& error) {
  std::fprintf(stderr, "waypost-cuda-check: %s\n", error.what());
  return 1;
}
