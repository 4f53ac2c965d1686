#include "kernels/adamw.hpp"

#include <algorithm>
#include <cmath>
#include <random>
#include <thread>

#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_range.hpp>
#include <hwy/targets.h>

namespace waypost::kernels {
namespace {

constexpr float guard = 12345;

ParallelFor on_threads(std::size_t thread_count) {
  return [thread_count](std::size_t count, const auto& work) {
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (std::size_t index = 0; index < thread_count; ++index) {
      threads.emplace_back(work, count * index / thread_count, count * (index + 1) / thread_count);
    }
  };
}

/// A guard stands at each end of a buffer, which also puts its start off alignment.
struct Buffers {
  explicit Buffers(std::size_t size) {
    std::mt19937 random(static_cast<unsigned>(size));
    for (std::vector<float>* buffer : {&weights, &gradients, &firsts, &seconds}) {
      buffer->assign(size + 2, guard);
      std::generate_n(buffer->begin() + 1, size,
                      [&] { return std::normal_distribution<float>()(random); });
    }
    for (float& second : seconds) second = std::abs(second);
    if (size > 2) gradients[2] = std::numeric_limits<float>::denorm_min();
  }

  AdamWTensor tensor() {
    return {&weights[1],
            &gradients[1],
            &firsts[1],
            &seconds[1],
            weights.size() - 2,
            7,
            {0.01, 0.9, 0.99, 1e-8, 0.1}};
  }

  bool operator==(const Buffers&) const = default;

  std::vector<float> weights;
  std::vector<float> gradients;
  std::vector<float> firsts;
  std::vector<float> seconds;
};

double largest_error(Buffers before, const Buffers& after, double scale) {
  const auto [rate, beta1, beta2, epsilon, decay] = before.tensor().settings;
  const auto step = static_cast<double>(before.tensor().step);
  double error = 0;
  const auto compare = [&](double actual, double exact) {
    const double relative = std::abs(actual - exact) / (1 + std::abs(exact));
    error = relative <= error ? error : relative;
  };
  for (std::size_t at = 1; at + 1 < before.weights.size(); ++at) {
    const double gradient = before.gradients[at] * scale;
    const double first = (beta1 * before.firsts[at]) + ((1 - beta1) * gradient);
    const double second = (beta2 * before.seconds[at]) + ((1 - beta2) * gradient * gradient);
    const double direction = first / (1 - std::pow(beta1, step)) /
                             (std::sqrt(second / (1 - std::pow(beta2, step))) + epsilon);
    compare(after.firsts[at], first);
    compare(after.seconds[at], second);
    compare(after.weights[at], (before.weights[at] * (1 - (rate * decay))) - (rate * direction));
  }
  return error;
}

class ForcedTarget {
 public:
  explicit ForcedTarget(std::int64_t target) { hwy::SetSupportedTargetsForTest(target); }
  ~ForcedTarget() { hwy::SetSupportedTargetsForTest(0); }
};

TEST_CASE("every instruction set agrees with double precision, and stays inside its buffers") {
  const std::int64_t target = GENERATE(from_range(hwy::SupportedAndGeneratedTargets()));
  const ForcedTarget forced(target);
  for (const std::size_t size : {0U, 1U, 15U, 16U, 17U, 4096U, 4099U, 20'000U}) {
    CAPTURE(hwy::TargetName(target), size);
    const Buffers before(size);
    Buffers after(size);
    const std::array tensors{after.tensor()};
    double squares = 0;
    for (const double gradient : std::span(tensors[0].gradients, size))
      squares += gradient * gradient;
    CHECK(std::abs(gradient_norm(tensors, on_threads(2)) - std::sqrt(squares)) <=
          1e-5 * std::sqrt(squares));
    adamw_step(tensors, 0.5F, on_threads(2));
    CHECK(largest_error(before, after, 0.5) < 3e-7);
    for (const std::vector<float>* buffer : {&after.weights, &after.firsts, &after.seconds}) {
      CHECK((buffer->front() == guard && buffer->back() == guard));
    }
  }
}

TEST_CASE("the result does not depend on the number of threads") {
  const auto step_on = [](std::size_t thread_count) {
    std::vector<Buffers> buffers{Buffers(3), Buffers(50'001), Buffers(0), Buffers(9000)};
    std::vector<AdamWTensor> tensors;
    std::ranges::transform(buffers, std::back_inserter(tensors), &Buffers::tensor);
    adamw_step(tensors, 1, on_threads(thread_count));
    return std::pair(gradient_norm(tensors, on_threads(thread_count)), buffers);
  };
  const bool is_same = step_on(1) == step_on(7);
  CHECK(is_same);
}

TEST_CASE("a NaN gradient spoils its own weight and the norm, and nothing else") {
  Buffers buffers(100);
  buffers.gradients[50] = std::numeric_limits<float>::quiet_NaN();
  const std::array tensors{buffers.tensor()};
  CHECK(std::isnan(gradient_norm(tensors, on_threads(1))));
  adamw_step(tensors, 1, on_threads(1));
  CHECK(std::isnan(buffers.weights[50]));
  CHECK(std::ranges::count_if(buffers.weights, [](float weight) { return std::isnan(weight); }) ==
        1);
}

}  // namespace
}  // namespace waypost::kernels
