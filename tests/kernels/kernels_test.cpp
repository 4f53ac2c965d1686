// The optimizer and matrix kernels against plain reference code, with each instruction set.

#include <thread>

#include <catch2/catch_test_macros.hpp>

#include "kernels/matrix.hpp"
#include "kernels/optimizer.hpp"
#include "tests/kernels/targets.hpp"
#include "tests/kernels/update_case.hpp"

namespace waypost::kernels {
namespace {

ParallelFor on_threads(std::size_t thread_count) {
  return [thread_count](std::size_t count, std::size_t /*grain*/, const RangeWork& work) {
    std::vector<std::jthread> threads;
    threads.reserve(thread_count);
    for (std::size_t index = 0; index < thread_count; ++index)
      threads.emplace_back(work, count * index / thread_count, count * (index + 1) / thread_count);
  };
}

TEST_CASE("every update agrees with double precision, and stays inside its buffers") {
  const EachTarget target;
  CAPTURE(target.name());
  static const std::vector<UpdateCase> before = all_update_cases({0, 1, 15, 16, 17, 8195});
  std::vector<UpdateCase> after = before;
  apply_updates(updates_of(after), on_threads(3));
  for (std::size_t index = 0; index < before.size(); ++index) {
    const std::string fault = before[index].fault_of(after[index]);
    CAPTURE(fault);
    CHECK(fault.empty());
  }
}

TEST_CASE("the sum of squares agrees with double precision, and shows a NaN") {
  const EachTarget target;
  for (const Storage storage : storages) {
    CAPTURE(target.name(), storage);
    std::vector<UpdateCase> cases;
    double exact = 0;
    for (const std::size_t size : {0U, 3U, 20'002U, 0U, 70U})
      exact += cases.emplace_back(variants[0], storage, size).exact_squares();
    CHECK(std::abs(sum_of_squares(updates_of(cases), on_threads(2)) - exact) < 1e-6 * exact);
    cases.emplace_back(variants[0], storage, 17);
    CHECK(std::isnan(sum_of_squares(updates_of(cases), on_threads(2))));
  }
}

TEST_CASE("an update does not depend on the number of threads") {
  const auto step_on = [](std::size_t thread_count) {
    std::vector<UpdateCase> cases;
    for (const std::size_t size : {3U, 50'002U, 0U, 9000U})
      cases.emplace_back(variants[3], Storage::fp32, size);
    apply_updates(updates_of(cases), on_threads(thread_count));
    std::vector<Buffer> weights;
    std::ranges::transform(cases, std::back_inserter(weights), &UpdateCase::weights);
    return std::pair(sum_of_squares(updates_of(cases), on_threads(thread_count)), weights);
  };
  const bool is_same = step_on(1) == step_on(7);
  CHECK(is_same);
}

/// Small whole numbers, whose sums are exact in any order.
std::vector<float> whole_numbers(std::size_t count, std::mt19937& random) {
  std::vector<float> numbers(count);
  for (float& number : numbers) number = static_cast<float>(random() % 9) - 4;
  return numbers;
}

void reference_gemm(const GemmArgs& args) {
  const auto at = [](const MatrixView& factor, std::size_t row, std::size_t column) {
    return factor.data[factor.is_transposed ? (column * factor.stride) + row
                                            : (row * factor.stride) + column];
  };
  for (std::size_t row = 0; row < args.rows; ++row) {
    for (std::size_t column = 0; column < args.columns; ++column) {
      float& result = args.result[(row * args.result_stride) + column];
      if (!args.accumulates) result = args.bias == nullptr ? 0 : args.bias[column];
      for (std::size_t k = 0; k < args.depth; ++k)
        result += args.scale * at(args.left, row, k) * at(args.right, k, column);
    }
  }
}

TEST_CASE("products of any shape and layout are exact on whole numbers, and touch nothing else") {
  const EachTarget target;
  for (std::size_t round = 0; round < 96; ++round) {
    std::mt19937 random(round);
    // One side at a time is long enough for several blocks.
    const auto side = [&](std::size_t which) {
      return random() % (round % 3 == which ? 600U : 40U);
    };
    GemmArgs args{side(0), side(1), round < 3 ? 0 : side(2)};
    const auto factor = [&](std::size_t rows, std::size_t columns, std::vector<float>& numbers) {
      const bool is_transposed = random() % 2 == 0;
      if (is_transposed) std::swap(rows, columns);
      numbers = whole_numbers(rows * (columns + 3), random);
      return MatrixView{numbers.data(), columns + 3, is_transposed};
    };
    std::vector<float> left;
    std::vector<float> right;
    const std::vector<float> bias = whole_numbers(args.columns, random);
    args.left = factor(args.rows, args.depth, left);
    args.right = factor(args.depth, args.columns, right);
    args.result_stride = args.columns + 1;
    args.scale = 0.5;
    args.bias = round % 4 == 1 ? bias.data() : nullptr;
    args.accumulates = round % 4 == 2;
    args.rounds_to_bf16 = random() % 2 == 0;
    std::vector<float> wanted = whole_numbers((args.rows + 1) * args.result_stride, random);
    std::vector<float> got = wanted;
    args.result = wanted.data();
    reference_gemm(args);
    // Rounding to bf16 must take this off again.
    for (std::vector<float>* const numbers : {&left, &right}) {
      for (float& number : *numbers) number *= args.rounds_to_bf16 ? 0.9995F : 1;
    }
    args.result = got.data();
    gemm(args, on_threads(1 + (round % 5)));
    CAPTURE(target.name(), round);
    const bool is_same = got == wanted;
    CHECK(is_same);
  }
}

}  // namespace
}  // namespace waypost::kernels
