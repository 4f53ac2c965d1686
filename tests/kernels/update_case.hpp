// Seeded inputs for the optimizer kernels, and the check of their results in double precision. The
// tests of the CPU kernel and of the CUDA kernel share them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "kernels/update.hpp"

namespace waypost::kernels {

struct Variant {
  const char* name;
  Rule rule;
  AdamSettings adam{};
  SgdSettings sgd{};
};

inline constexpr std::array<Variant, 7> variants{
    {{"Adam", Rule::adam, {0.01, 0.9, 0.99, 1e-8, 0.1, false}},
     {"AdamW", Rule::adam, {0.01, 0.9, 0.99, 1e-8, 0.1, true}},
     {"Adam with AMSGrad", Rule::amsgrad, {0.01, 0.8, 0.5, 1e-3, 0.1, false}},
     {"AdamW with AMSGrad", Rule::amsgrad, {0.01, 0.8, 0.5, 1e-3, 0.1, true}},
     {"SGD", Rule::sgd, {}, {0.1, 0, 0, 0.1, false}},
     {"SGD with momentum", Rule::momentum, {}, {0.1, 0.9, 0.3, 0.1, false}},
     {"SGD with Nesterov's", Rule::momentum, {}, {0.1, 0.9, 0, 0.1, true}}}};
inline constexpr std::array storages{Storage::fp32, Storage::bf16, Storage::fp16,
                                     Storage::split_bf16};

/// A guard stands at each end, which also puts the start off any vector's alignment.
class Buffer {
 public:
  Buffer(Storage storage, std::size_t size)
      : storage_(storage), bytes_((size + 2) * width(), guard) {}

  [[nodiscard]] std::size_t width() const { return storage_ == Storage::fp32 ? 4 : 2; }
  [[nodiscard]] std::size_t bytes() const { return bytes_.size() - (2 * width()); }
  void* data() { return &bytes_[width()]; }
  [[nodiscard]] bool has_its_guards() const {
    return bytes_.substr(0, width()) + bytes_.substr(width() + bytes()) ==
           std::string(2 * width(), guard);
  }
  bool operator==(const Buffer&) const = default;

  [[nodiscard]] std::uint32_t bits(std::size_t at) const {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &bytes_[(at + 1) * width()], width());
    return bits;
  }
  void set_bits(std::size_t at, std::uint32_t bits) {
    std::memcpy(&bytes_[(at + 1) * width()], &bits, width());
  }

  [[nodiscard]] double get(std::size_t at) const {
    if (storage_ == Storage::fp16)
      return static_cast<double>(std::bit_cast<_Float16>(static_cast<std::uint16_t>(bits(at))));
    return std::bit_cast<float>(bits(at) << (storage_ == Storage::fp32 ? 0U : 16U));
  }
  void set(std::size_t at, float value) {
    set_bits(at,
             storage_ == Storage::fp16
                 ? std::bit_cast<std::uint16_t>(static_cast<_Float16>(value))
                 : std::bit_cast<std::uint32_t>(value) >> (storage_ == Storage::fp32 ? 0U : 16U));
  }

 private:
  static constexpr char guard = 0x5A;
  Storage storage_;
  std::string bytes_;
};

struct UpdateCase {
  static constexpr std::int64_t step = 7;
  /// As when unscaling, clipping and maximizing.
  static constexpr double gradient_scale = -0.5;

  UpdateCase(const Variant& chosen, Storage kind, std::size_t elements)
      : variant(&chosen),
        storage(kind),
        size(elements),
        weights(kind, size),
        lower(Storage::bf16, size),
        gradients(kind, size),
        first(kind == Storage::split_bf16 ? Storage::fp32 : kind, size),
        second(first),
        largest(first) {
    std::mt19937 random(static_cast<unsigned>(size));
    std::normal_distribution<float> normal;
    for (std::size_t at = 0; at < size; ++at) {
      for (Buffer* const buffer : {&weights, &gradients, &first}) buffer->set(at, normal(random));
      for (Buffer* const buffer : {&second, &largest})
        buffer->set(at, 0.01F + std::abs(normal(random)));
      lower.set_bits(at, static_cast<std::uint32_t>(random()));
    }
    if (size < 15) return;
    // The smallest denormal in all of one element, and a NaN gradient in another.
    for (Buffer* const buffer : {&weights, &gradients, &first, &second}) buffer->set_bits(2, 1);
    if (size % 2 == 1) gradients.set(size - 2, NAN);
  }

  std::array<Buffer*, 6> buffers() {
    return {&weights, &lower, &gradients, &first, &second, &largest};
  }

  Update update() {
    const bool is_adam = variant->rule == Rule::adam || variant->rule == Rule::amsgrad;
    return {storage,
            variant->rule,
            size,
            weights.data(),
            lower.data(),
            gradients.data(),
            first.data(),
            second.data(),
            largest.data(),
            is_adam ? coefficients_for(variant->adam, step, gradient_scale)
                    : coefficients_for(variant->sgd, step, gradient_scale)};
  }

  /// The weight and the three moments.
  [[nodiscard]] std::array<double, 4> values(std::size_t at) const {
    const double weight = storage == Storage::split_bf16
                              ? std::bit_cast<float>((weights.bits(at) << 16U) | lower.bits(at))
                              : weights.get(at);
    return {weight, first.get(at), second.get(at), largest.get(at)};
  }

  [[nodiscard]] std::array<double, 4> exact(std::size_t at) const {
    auto [weight, mean, square, most] = values(at);
    double gradient = gradients.get(at) * gradient_scale;
    if (variant->rule == Rule::sgd || variant->rule == Rule::momentum) {
      const auto [rate, momentum, dampening, decay, nesterov] = variant->sgd;
      gradient += decay * weight;
      if (momentum == 0) return {weight - (rate * gradient), mean, square, most};
      mean = (momentum * mean) + ((1 - dampening) * gradient);
      return {weight - (rate * (nesterov ? gradient + (momentum * mean) : mean)), mean, square,
              most};
    }
    const auto [rate, beta1, beta2, epsilon, decay, is_decoupled] = variant->adam;
    gradient += is_decoupled ? 0 : decay * weight;
    weight *= is_decoupled ? 1 - (rate * decay) : 1;
    mean = (beta1 * mean) + ((1 - beta1) * gradient);
    square = (beta2 * square) + ((1 - beta2) * gradient * gradient);
    if (variant->rule == Rule::amsgrad) most = std::max(square, most);
    const double root =
        std::sqrt((variant->rule == Rule::amsgrad ? most : square) / (1 - std::pow(beta2, step)));
    return {weight - (rate * mean / (1 - std::pow(beta1, step)) / (root + epsilon)), mean, square,
            most};
  }

  [[nodiscard]] double exact_squares() const {
    double sum = 0;
    for (std::size_t at = 0; at < size; ++at) sum += std::pow(gradients.get(at), 2);
    return sum;
  }

  /// Empty if `after` is right to fp32's arithmetic and half a unit of its storage.
  [[nodiscard]] std::string fault_of(UpdateCase after) const {
    const std::string place = std::string(variant->name) + ", storage " +
                              std::to_string(static_cast<int>(storage)) + ", size " +
                              std::to_string(size);
    if (!std::ranges::all_of(after.buffers(), &Buffer::has_its_guards) ||
        after.gradients != gradients)
      return place + ": a stray write";
    constexpr std::array roundings{0.0, 0x1p-8, 0x1p-11, 0.0};
    for (std::size_t at = 0; at < size; ++at) {
      const std::array<double, 4> wanted = exact(at);
      const std::array<double, 4> got = after.values(at);
      for (std::size_t part = 0; part < wanted.size(); ++part) {
        const double room =
            (4e-7 * (1 + std::abs(wanted[part]))) +
            (roundings.at(static_cast<std::size_t>(storage)) * std::abs(wanted[part]));
        if (std::isnan(wanted[part]) ? std::isnan(got[part])
                                     : std::abs(got[part] - wanted[part]) <= room)
          continue;
        return place + ": part " + std::to_string(part) + " of element " + std::to_string(at) +
               " is " + std::to_string(got[part]) + " and not " + std::to_string(wanted[part]);
      }
    }
    return {};
  }

  const Variant* variant;
  Storage storage;
  std::size_t size;
  Buffer weights;
  Buffer lower;
  Buffer gradients;
  Buffer first;
  Buffer second;
  Buffer largest;
};

/// Every variant in every storage. Those of an odd size from 15 on have a NaN.
inline std::vector<UpdateCase> all_update_cases(std::initializer_list<std::size_t> sizes) {
  std::vector<UpdateCase> cases;
  for (const Variant& variant : variants) {
    for (const Storage storage : storages) {
      for (const std::size_t size : sizes) cases.emplace_back(variant, storage, size);
    }
  }
  return cases;
}

inline std::vector<Update> updates_of(std::vector<UpdateCase>& cases) {
  std::vector<Update> updates;
  std::ranges::transform(cases, std::back_inserter(updates), &UpdateCase::update);
  return updates;
}

}  // namespace waypost::kernels
