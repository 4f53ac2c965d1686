#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

// Lossless compression of one column of a frame: 1 to `chunk_points_max` numbers.
// docs/store-format.md describes the bytes.
namespace waypost::store {

std::string encode_column(std::span<const std::int64_t> numbers);
std::string encode_column(std::span<const double> numbers);

/// Fill all of `numbers`, or throw `damaged`. Any bytes are safe to pass.
void decode_column(std::string_view bytes, std::span<std::int64_t> numbers);
void decode_column(std::string_view bytes, std::span<double> numbers);

}  // namespace waypost::store
