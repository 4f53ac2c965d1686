#include "store/base/hash.hpp"

#include <sys/random.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <cerrno>

#include "store/base/files.hpp"

namespace waypost::store {
namespace {

std::string hex_of(XXH128_hash_t hash) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, hash);
  return to_hex({reinterpret_cast<const char*>(canonical.digest), sizeof canonical.digest});
}

}  // namespace

std::uint64_t checksum(std::string_view bytes, std::uint64_t seed) noexcept {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::string content_hash(std::string_view bytes) {
  return hex_of(XXH3_128bits(bytes.data(), bytes.size()));
}

struct Hasher::State {
  XXH3_state_t hash{};
  std::uint64_t bytes = 0;
};

Hasher::Hasher() : state_(std::make_unique<State>()) { XXH3_128bits_reset(&state_->hash); }

Hasher::~Hasher() = default;

void Hasher::add(std::string_view bytes) {
  XXH3_128bits_update(&state_->hash, bytes.data(), bytes.size());
  state_->bytes += bytes.size();
}

FileDigest Hasher::digest() const {
  return {.hash = hex_of(XXH3_128bits_digest(&state_->hash)), .bytes = state_->bytes};
}

FileDigest digest_file(const std::filesystem::path& file) {
  Hasher hasher;
  for_each_block(file, [&](std::string_view block) { hasher.add(block); });
  return hasher.digest();
}

std::string to_hex(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string hex;
  for (const char character : bytes) {
    const auto byte = static_cast<unsigned char>(character);
    hex += {digits[byte >> 4U], digits[byte & 15U]};
  }
  return hex;
}

std::string random_hex(std::size_t digits) {
  std::string bytes(digits / 2, '\0');
  while (getrandom(bytes.data(), bytes.size(), 0) < 0) {
    if (errno != EINTR) throw_system_error("read", "the kernel's random generator");
  }
  return to_hex(bytes);
}

}  // namespace waypost::store
