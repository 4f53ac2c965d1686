// Checksums, content hashes and random ids. The hashes are xxHash's XXH3: they detect damage and
// identify content, but do not resist an attacker. They are stored, so the algorithms must not
// change.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace waypost::store {

/// Returns XXH3's 64-bit hash.
std::uint64_t checksum(std::string_view bytes, std::uint64_t seed = 0) noexcept;

/// Returns XXH3's 128-bit hash, as the 32 hex digits that `xxh128sum` prints.
std::string content_hash(std::string_view bytes);

/// Identifies a file's content by its `content_hash` and its size.
struct FileDigest {
  std::string hash;
  std::uint64_t bytes = 0;
  bool operator==(const FileDigest&) const = default;
};

/// Computes a `FileDigest` from bytes that come in pieces. How they are cut does not matter.
class Hasher {
 public:
  Hasher();
  ~Hasher();
  Hasher(const Hasher&) = delete;
  Hasher& operator=(const Hasher&) = delete;

  void add(std::string_view bytes);
  /// Returns the digest of all that was added so far. More may be added afterwards.
  [[nodiscard]] FileDigest digest() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

FileDigest digest_file(const std::filesystem::path& file);

/// Returns two lower-case digits for each byte.
std::string to_hex(std::string_view bytes);

/// Returns an even number of hex digits from the kernel's generator, which a fork does not repeat.
std::string random_hex(std::size_t digits);

}  // namespace waypost::store
