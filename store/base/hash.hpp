#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace waypost::store {

/// XXH3, 64 bits.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0) noexcept;

/// XXH3, 128 bits, as the 32 hex digits that `xxh128sum` prints.
std::string content_hash(std::string_view bytes);

struct FileDigest {
  std::string hash;
  std::uint64_t bytes = 0;
  bool operator==(const FileDigest&) const = default;
};

/// Takes bytes in pieces.
class Hasher {
 public:
  Hasher();
  ~Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;

  void add(std::string_view bytes);
  [[nodiscard]] FileDigest digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

FileDigest digest_file(const std::filesystem::path& file);

std::string to_hex(std::string_view bytes);

/// An even number of hex digits from the kernel's generator, which a fork does not repeat.
std::string random_hex(std::size_t digits);

}  // namespace waypost::store
