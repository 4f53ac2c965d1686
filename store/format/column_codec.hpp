// Lossless compression of one column of a frame, which is 1 to `chunk_points_max` numbers. Integers
// are stored as a start and a stride, or as differences. Floats are stored in 32 bits where that
// loses nothing. Words are split into planes of bytes, which zstd compresses.
// docs/internals/store-format.md describes the bytes.
//
// Each thread has its own buffers, so any thread may call these functions.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace waypost::store {

/// Every bit of every number is kept, including NaN's payload and the sign of zero. Throws
/// `damaged` for a count outside the limits.
std::string encode_column(std::span<const std::int64_t> numbers);
std::string encode_column(std::span<const double> numbers);

/// Fills all of `numbers`, whose size must be the count that was encoded, or throws `damaged`. Any
/// bytes are safe to pass.
void decode_column(std::string_view bytes, std::span<std::int64_t> numbers);
void decode_column(std::string_view bytes, std::span<double> numbers);

}  // namespace waypost::store
