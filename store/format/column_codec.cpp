#include "store/format/column_codec.hpp"

#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <utility>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"

namespace waypost::store {
namespace {

/// The first byte of a column. The values are stored.
enum class Encoding : std::uint8_t { linear = 0, deltas = 1, float32 = 2, float64 = 3 };

/// The byte at one place of every number. Similar bytes then lie side by side, which zstd can
/// shrink.
using Plane = std::array<unsigned char, chunk_points_max>;

struct Workspace {
  Workspace() {
    // Short matches in noisy exponents cost more than they save, in bytes and in time, so zstd is
    // left with runs, short periods and its entropy coder.
    ZSTD_CCtx_setParameter(compressor.get(), ZSTD_c_compressionLevel, 1);
    ZSTD_CCtx_setParameter(compressor.get(), ZSTD_c_minMatch, 7);
    ZSTD_CCtx_setParameter(compressor.get(), ZSTD_c_hashLog, 7);
  }

  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> compressor{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> expander{ZSTD_createDCtx(), ZSTD_freeDCtx};
  std::array<Plane, 8> planes{};
  std::array<std::uint64_t, chunk_points_max> words{};
  std::array<std::uint32_t, chunk_points_max> half_words{};
};

/// Returns this thread's buffers. They are on the heap, because callers' threads may have small
/// stacks. The pointer is plain and has a guard, so that a run that ends from an exit handler,
/// after the guard has been destroyed, gets new buffers.
Workspace& workspace() {
  thread_local Workspace* space = nullptr;
  struct Guard {
    ~Guard() { delete std::exchange(space, nullptr); }
  };
  thread_local const Guard guard;
  if (space == nullptr) space = new Workspace;
  return *space;
}

void check_count(std::size_t count) {
  if (count == 0 || count > chunk_points_max) {
    throw Error(ErrorKind::damaged, "a chunk has an impossible number of points");
  }
}

/// Whether a sample of the plane is so even that compressing it would only cost time.
bool looks_random(std::span<const unsigned char> plane) {
  constexpr std::size_t sample = 512;
  if (plane.size() < 2 * sample) return false;
  std::array<std::uint16_t, 256> counts{};
  std::size_t equal_pairs = 0;
  for (const unsigned char byte : plane.first(sample)) equal_pairs += counts[byte]++;
  // Random bytes give 511 pairs, give or take 23. A counter's even bytes give half as many.
  return equal_pairs > 400 && equal_pairs < 640;
}

/// The stored size tells the three forms apart: 1 for a repeated byte, the plane's own size for raw
/// bytes, and any other for a zstd frame.
void append_plane(std::string& bytes, std::span<const unsigned char> plane) {
  const auto* const raw = reinterpret_cast<const char*>(plane.data());
  std::string_view stored(raw, plane.size());
  std::array<char, chunk_points_max> packed;
  if (std::equal(plane.begin() + 1, plane.end(), plane.begin())) {
    stored = stored.substr(0, 1);
  } else if (plane.size() > 32 && !looks_random(plane)) {
    const std::size_t size = ZSTD_compress2(workspace().compressor.get(), packed.data(),
                                            plane.size() - 1, raw, plane.size());
    if (ZSTD_isError(size) == 0) stored = {packed.data(), size};
  }
  append(bytes, static_cast<std::uint16_t>(stored.size()));
  bytes += stored;
}

template <typename Word>
void append_planes(std::string& bytes, std::span<const Word> words) {
  unsigned char* const plane = workspace().planes[0].data();
  for (std::size_t place = 0; place < sizeof(Word); ++place) {
    for (std::size_t index = 0; index < words.size(); ++index) {
      plane[index] = static_cast<unsigned char>(words[index] >> (8 * place));
    }
    append_plane(bytes, {plane, words.size()});
  }
}

/// Returns the plane's `count` bytes. They are in `spare`, unless they were stored raw.
const unsigned char* read_plane(ByteReader& reader, std::size_t count, Plane& spare) {
  const std::string_view stored = reader.read_counted<std::uint16_t>();
  if (stored.size() == count) return reinterpret_cast<const unsigned char*>(stored.data());
  if (stored.size() == 1) {
    std::fill_n(spare.begin(), count, static_cast<unsigned char>(stored[0]));
  } else if (ZSTD_decompressDCtx(workspace().expander.get(), spare.data(), count, stored.data(),
                                 stored.size()) != count) {
    throw Error(ErrorKind::damaged, "a chunk cannot be decompressed");
  }
  return spare.data();
}

/// Calls `use(index, word)` for each of `count` words.
template <typename Word, typename Use>
void read_planes(ByteReader& reader, std::size_t count, Use use) {
  std::array<const unsigned char*, sizeof(Word)> planes{};
  for (std::size_t place = 0; place < sizeof(Word); ++place) {
    planes[place] = read_plane(reader, count, workspace().planes[place]);
  }
  for (std::size_t index = 0; index < count; ++index) {
    Word word = 0;
    for (std::size_t place = 0; place < sizeof(Word); ++place) {
      word |= static_cast<Word>(planes[place][index]) << (8 * place);
    }
    use(index, word);
  }
}

/// Maps differences of either sign to small numbers, so that the high planes are all zeros.
std::uint64_t zigzag(std::uint64_t delta) { return (delta << 1U) ^ (0 - (delta >> 63U)); }
std::uint64_t unzigzag(std::uint64_t word) { return (word >> 1U) ^ (0 - (word & 1U)); }

}  // namespace

std::string encode_column(std::span<const std::int64_t> numbers) {
  check_count(numbers.size());
  // Unsigned, so that differences wrap around.
  const auto at = [&](std::size_t index) { return static_cast<std::uint64_t>(numbers[index]); };
  const std::uint64_t stride = numbers.size() > 1 ? at(1) - at(0) : 0;
  const std::span words = std::span(workspace().words).first(numbers.size());
  std::uint64_t off_stride = 0;
  words[0] = 0;
  for (std::size_t index = 1; index < numbers.size(); ++index) {
    const std::uint64_t delta = at(index) - at(index - 1);
    off_stride |= delta ^ stride;
    words[index] = zigzag(delta);
  }
  std::string bytes;
  append(bytes, off_stride == 0 ? Encoding::linear : Encoding::deltas);
  append(bytes, at(0));
  if (off_stride == 0) {
    append(bytes, stride);
  } else {
    append_planes<std::uint64_t>(bytes, words);
  }
  return bytes;
}

std::string encode_column(std::span<const double> numbers) {
  check_count(numbers.size());
  const std::span narrow = std::span(workspace().half_words).first(numbers.size());
  std::uint64_t lost_bits = 0;
  for (std::size_t index = 0; index < numbers.size(); ++index) {
    const auto single = static_cast<float>(numbers[index]);
    narrow[index] = std::bit_cast<std::uint32_t>(single);
    lost_bits |= std::bit_cast<std::uint64_t>(static_cast<double>(single)) ^
                 std::bit_cast<std::uint64_t>(numbers[index]);
  }
  std::string bytes;
  append(bytes, lost_bits == 0 ? Encoding::float32 : Encoding::float64);
  if (lost_bits == 0) {
    append_planes<std::uint32_t>(bytes, narrow);
  } else {
    const std::span wide = std::span(workspace().words).first(numbers.size());
    std::memcpy(wide.data(), numbers.data(), numbers.size_bytes());
    append_planes<std::uint64_t>(bytes, wide);
  }
  return bytes;
}

void decode_column(std::string_view bytes, std::span<std::int64_t> numbers) {
  check_count(numbers.size());
  ByteReader reader(bytes);
  const auto encoding = reader.read<Encoding>();
  auto value = reader.read<std::uint64_t>();
  if (encoding == Encoding::linear) {
    const auto stride = reader.read<std::uint64_t>();
    for (std::int64_t& number : numbers) {
      number = static_cast<std::int64_t>(value);
      value += stride;
    }
  } else if (encoding == Encoding::deltas) {
    read_planes<std::uint64_t>(reader, numbers.size(), [&](std::size_t index, std::uint64_t word) {
      value += unzigzag(word);
      numbers[index] = static_cast<std::int64_t>(value);
    });
  } else {
    throw Error(ErrorKind::damaged, "a chunk of integers has an unknown encoding");
  }
}

void decode_column(std::string_view bytes, std::span<double> numbers) {
  check_count(numbers.size());
  ByteReader reader(bytes);
  const auto encoding = reader.read<Encoding>();
  if (encoding == Encoding::float32) {
    read_planes<std::uint32_t>(reader, numbers.size(), [=](std::size_t index, std::uint32_t word) {
      numbers[index] = std::bit_cast<float>(word);
    });
  } else if (encoding == Encoding::float64) {
    read_planes<std::uint64_t>(reader, numbers.size(), [=](std::size_t index, std::uint64_t word) {
      numbers[index] = std::bit_cast<double>(word);
    });
  } else {
    throw Error(ErrorKind::damaged, "a chunk of values has an unknown encoding");
  }
}

}  // namespace waypost::store
