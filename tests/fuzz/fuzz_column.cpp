// Any bytes either decode or are called damaged, and any numbers come back bit for bit.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <vector>

#include <waypost/error.hpp>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"
#include "store/format/column_codec.hpp"

namespace {

namespace store = waypost::store;

template <typename Number>
void check_round_trip(const std::vector<Number>& numbers) {
  std::vector<Number> back(numbers.size());
  store::decode_column(store::encode_column(numbers), back);
  if (!std::ranges::equal(std::as_bytes(std::span(back)), std::as_bytes(std::span(numbers))))
    std::abort();
}

template <typename Number>
void check(std::string_view bytes, std::size_t count) {
  std::vector<Number> numbers(std::min(bytes.size() / sizeof(Number), store::chunk_points_max));
  if (!numbers.empty()) {
    std::memcpy(numbers.data(), bytes.data(), numbers.size() * sizeof(Number));
    check_round_trip(numbers);
  }
  numbers.resize(count);
  try {
    store::decode_column(bytes, numbers);
  } catch (const waypost::Error& error) {
    if (error.kind() != waypost::ErrorKind::damaged) throw;
    return;
  }
  check_round_trip(numbers);
}

/// Chance would hardly ever write a zstd frame, so this damages a real one.
std::string damaged_chunk(std::string_view bytes) {
  std::vector<double> numbers;
  for (const char byte : bytes.substr(0, store::chunk_points_max)) numbers.push_back(byte % 4);
  std::string chunk = store::encode_column(numbers);
  chunk[static_cast<unsigned char>(bytes[0]) % chunk.size()] = bytes[1];
  return chunk;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size < 2) return 0;
  const std::size_t count = store::load<std::uint16_t>(data) % (store::chunk_points_max + 2);
  check<std::int64_t>({data + 2, size - 2}, count);
  check<double>({data + 2, size - 2}, count);
  check<double>(damaged_chunk({data, size}), size);
  return 0;
}
