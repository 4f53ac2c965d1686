#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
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

/// Reads the file once, and shows each block to `on_block` if there is one.
FileDigest digest_file(const std::filesystem::path& file,
                       const std::function<void(std::string_view)>& on_block = {});

std::string to_hex(std::string_view bytes);

/// An even number of hex digits from the kernel's generator, which a fork does not repeat.
std::string random_hex(std::size_t digits);

}  // namespace waypost::store
