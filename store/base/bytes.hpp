// Reads and writes numbers as little-endian bytes, at any alignment. The binary formats in
// store/format/ are built from these.
#pragma once

#include <bit>
#include <cstring>
#include <string>
#include <string_view>

#include <waypost/error.hpp>

namespace waypost::store {

static_assert(std::endian::native == std::endian::little, "the stored format is little-endian");

/// The caller must ensure that `from` has `sizeof(Number)` bytes. `ByteReader` checks that itself.
template <typename Number>
Number load(const char* from) noexcept {
  Number number;
  std::memcpy(&number, from, sizeof number);
  return number;
}

/// Writes the number at `to`, which must have room for it, and returns the position after it.
template <typename Number>
char* put(char* to, Number number) noexcept {
  std::memcpy(to, &number, sizeof number);
  return to + sizeof number;
}

template <typename Number>
void append(std::string& bytes, Number number) {
  bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
}

/// Reads untrusted bytes from the front. Reading past their end throws `damaged`. The reader and
/// what it returns point into the bytes.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::size_t count) {
    if (count > rest_.size()) throw Error(ErrorKind::damaged, "a field is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Number>
  Number read() {
    return load<Number>(take(sizeof(Number)).data());
  }

  /// Reads a length of type `Count`, and then that many bytes.
  template <typename Count>
  std::string_view read_counted() {
    return take(read<Count>());
  }

  [[nodiscard]] std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
};

}  // namespace waypost::store
