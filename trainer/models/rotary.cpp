#include "trainer/models/rotary.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace waypost::trainer {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

/// Divides each frequency by `factor`, and blends the original back in by the weight `kept(index)`.
template <typename Kept>
void scale_frequencies(Rotary& rotary, double factor, Kept kept) {
  for (std::size_t index = 0; index < rotary.frequencies.size(); ++index) {
    double& frequency = rotary.frequencies[index];
    frequency = std::lerp(frequency / factor, frequency, std::clamp(kept(index), 0.0, 1.0));
  }
}

/// YaRN blends between the pairs that rotate `beta_fast` and `beta_slow` times over the original
/// context.
void apply_yarn(Rotary& rotary, const ConfigFields& scaling, double base, double original_context,
                double factor) {
  const auto pairs = static_cast<double>(rotary.frequencies.size());
  const auto pair_with_rotations = [&](double times) {
    return pairs * std::log(original_context / (times * full_turn)) / std::log(base);
  };
  double fast = pair_with_rotations(scaling.number("beta_fast", 32));
  double slow = pair_with_rotations(scaling.number("beta_slow", 1));
  if (scaling.flag("truncate", true))
    std::tie(fast, slow) = std::pair(std::floor(fast), std::ceil(slow));
  fast = std::max(fast, 0.0);
  slow = std::min(slow, (2 * pairs) - 1);
  scale_frequencies(rotary, factor, [&](std::size_t index) {
    return 1 - ((static_cast<double>(index) - fast) / (slow == fast ? 0.001 : slow - fast));
  });
  const auto gain = [&](double weight) {
    return 1 + (0.1 * weight * std::log(std::max(factor, 1.0)));
  };
  const double weight = scaling.number("mscale", 0);
  const double weight_of_all = scaling.number("mscale_all_dim", 0);
  rotary.gain = scaling.number("attention_factor", weight > 0 && weight_of_all > 0
                                                       ? gain(weight) / gain(weight_of_all)
                                                       : gain(1));
}

/// LongRoPE divides each frequency by a factor of its own, from one of two lists.
void apply_longrope(Rotary& rotary, const ConfigFields& scaling, double original_context,
                    double factor) {
  const auto divided_by = [&](const char* name) {
    const Json factors = scaling.get(name);
    std::vector<double> frequencies = rotary.frequencies;
    if (!factors.is_array() || factors.size() != frequencies.size() ||
        !std::ranges::all_of(factors, [](const Json& one) { return one.is_number() && one > 0; }))
      refuse_entry(name, factors, concat("it takes ", frequencies.size(), " positive numbers"));
    for (std::size_t index = 0; index < frequencies.size(); ++index)
      frequencies[index] /= factors[index].get<double>();
    return frequencies;
  };
  rotary.long_frequencies = divided_by("long_factor");
  rotary.frequencies = divided_by("short_factor");
  rotary.short_length_max = std::llround(original_context);
  rotary.gain =
      scaling.number("attention_factor",
                     std::sqrt(1 + (std::log(std::max(factor, 1.0)) / std::log(original_context))));
}

}  // namespace

Rotary parse_rotary(const ConfigFields& scaling, std::int64_t width, std::int64_t context) {
  const double base = scaling.number("rope_theta", 10'000);
  Rotary rotary;
  for (std::int64_t index = 0; index < width; index += 2) {
    rotary.frequencies.push_back(
        std::pow(base, -static_cast<double>(index) / static_cast<double>(width)));
  }
  const double original_context = scaling.number("original_max_position_embeddings", context);
  const double extension = static_cast<double>(context) / original_context;
  const Json type = scaling.get("rope_type", scaling.get("type", "default"));
  if (type == "linear") {
    scale_frequencies(rotary, scaling.number("factor"), [](std::size_t /*index*/) { return 0.0; });
  } else if (type == "llama3") {
    const double low = scaling.number("low_freq_factor");
    const double high = scaling.number("high_freq_factor");
    scale_frequencies(rotary, scaling.number("factor"), [&](std::size_t index) {
      return ((original_context * rotary.frequencies[index] / full_turn) - low) / (high - low);
    });
  } else if (type == "yarn") {
    apply_yarn(rotary, scaling, base, original_context, scaling.number("factor", extension));
  } else if (type == "longrope") {
    apply_longrope(rotary, scaling, original_context, scaling.number("factor", extension));
  } else if (type != "default" && type != "dynamic") {
    // Dynamic scaling acts only past the model's context, so here it equals the default.
    refuse_entry("rope_type", type, "default, linear, dynamic, llama3, yarn and longrope are");
  }
  return rotary;
}

}  // namespace waypost::trainer
