// Reads the frequencies of a rotary position embedding from `config.json`. This is the place to
// support another kind of rotary scaling.
#pragma once

#include <cstdint>
#include <vector>

#include "trainer/models/config_fields.hpp"

namespace waypost::trainer {

/// A rotary position embedding, with its scaling already applied.
struct Rotary {
  /// The angle that one position adds, for each pair of a head's elements that is rotated.
  std::vector<double> frequencies;
  /// LongRoPE uses these instead for a whole example that is longer than `short_length_max`.
  std::vector<double> long_frequencies;
  std::int64_t short_length_max = 0;
  /// The factor on the cosines and sines, which YaRN calls the attention factor.
  double gain = 1;
};

/// `scaling` has the fields of Transformers' `rope_parameters`, `rope_theta` included. `width` is
/// the number of a head's elements that are rotated. Throws `invalid` for an unknown kind.
Rotary parse_rotary(const ConfigFields& scaling, std::int64_t width, std::int64_t context);

}  // namespace waypost::trainer
