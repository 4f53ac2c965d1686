// The optimizer and matrix kernels against plain reference code, with each instruction set.

#include <bit>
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
    return *static_cast<const float*>(factor.from(row, column).data);
  };
  const Result& result = args.result;
  for (std::size_t row = 0; row < result.rows; ++row) {
    for (std::size_t column = 0; column < result.columns; ++column) {
      float& sum = result.data[(row * result.stride) + column];
      if (!result.accumulates) sum = result.bias == nullptr ? 0 : result.bias[column];
      for (const auto& [left, right, depth] : {args.product, args.added}) {
        for (std::size_t k = 0; k < depth; ++k)
          sum += result.scale * at(left, row, k) * at(right, k, column);
      }
    }
  }
}

/// A random matrix in either layout, with a gap after each row or column.
struct RandomMatrix {
  RandomMatrix(std::size_t rows, std::size_t columns, std::mt19937& random)
      : is_transposed(random() % 2 == 0),
        stride((is_transposed ? rows : columns) + 3),
        numbers(whole_numbers((is_transposed ? columns : rows) * stride, random)) {}

  [[nodiscard]] MatrixView view() const { return {numbers.data(), stride, is_transposed}; }
  MatrixView view_in_bf16() {
    for (const float number : numbers)
      halves.push_back(static_cast<std::uint16_t>(std::bit_cast<std::uint32_t>(number) >> 16U));
    return {halves.data(), stride, is_transposed, ElementType::bf16};
  }
  /// Changes the numbers so little that rounding to bf16 restores them.
  void disturb() {
    for (float& number : numbers) number *= 0.9995F;
  }

  bool is_transposed;
  std::size_t stride;
  std::vector<float> numbers;
  std::vector<std::uint16_t> halves;
};

TEST_CASE("products of any shape and layout are exact on whole numbers, and touch nothing else") {
  const EachTarget target;
  for (std::size_t round = 0; round < 100; ++round) {
    std::mt19937 random(round);
    // One side at a time is long enough for several blocks.
    const auto side = [&](std::size_t which) {
      return random() % (round % 4 == which ? 1500U : 40U);
    };
    const std::size_t rows = round % 7 == 6 ? 1 : side(0);
    const std::size_t columns = side(1);
    const std::size_t depth = round < 3 ? 0 : side(2);
    const std::size_t added_depth = round % 3 == 0 ? 0 : side(3);
    std::array<RandomMatrix, 4> factors{{{rows, depth, random},
                                         {depth, columns, random},
                                         {rows, added_depth, random},
                                         {added_depth, columns, random}}};
    const std::vector<float> bias = whole_numbers(columns, random);
    std::vector<float> wanted = whole_numbers((rows + 1) * (columns + 1), random);
    std::vector<float> got = wanted;
    GemmArgs args{{wanted.data(), columns + 1, rows, columns, random() % 3 == 0, 0.5,
                   random() % 2 == 0 ? bias.data() : nullptr},
                  {factors[0].view(), factors[1].view(), depth},
                  {factors[2].view(), factors[3].view(), added_depth},
                  static_cast<Arithmetic>(random() % 3)};
    reference_gemm(args);
    if (random() % 2 == 0) args.product.right = factors[1].view_in_bf16();
    if (args.arithmetic != Arithmetic::fp32) std::ranges::for_each(factors, &RandomMatrix::disturb);
    args.result.data = got.data();
    gemm(args, on_threads(1 + (round % 5)));
    CAPTURE(target.name(), round);
    const bool is_same = got == wanted;
    CHECK(is_same);
  }
}

}  // namespace
}  // namespace waypost::kernels
