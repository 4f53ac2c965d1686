#pragma once

#include <cstdint>
#include <string_view>

#include "store/base/bytes.hpp"

// Protocol Buffers' wire format. The library would add megabytes and a generator for ten fields.
namespace waypost::store::imports {

inline std::uint64_t read_varint(ByteReader& cursor) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 70; shift += 7) {
    const auto byte = cursor.read<std::uint8_t>();
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error(ErrorKind::damaged, "a number has no end");
}

struct WireField {
  template <typename Number>
  [[nodiscard]] Number fixed() const {
    return ByteReader(bytes).read<Number>();
  }

  std::uint64_t number = 0;
  /// A varint is in `varint`, and anything else in `bytes`.
  bool is_varint = false;
  std::uint64_t varint = 0;
  std::string_view bytes{};
};

/// Calls `use(field)` for each. Throws `damaged`.
template <typename Use>
void for_each_field(std::string_view message, const Use& use) {
  for (ByteReader cursor(message); !cursor.rest().empty();) {
    const std::uint64_t tag = read_varint(cursor);
    const std::uint64_t type = tag & 7U;
    WireField field{.number = tag >> 3U, .is_varint = type == 0};
    if (type == 0) {
      field.varint = read_varint(cursor);
    } else if (type == 1 || type == 5) {
      field.bytes = cursor.take(type == 1 ? 8 : 4);
    } else if (type == 2) {
      field.bytes = cursor.take(read_varint(cursor));
    } else {
      throw Error(ErrorKind::damaged, "a field is of an unknown type");
    }
    use(field);
  }
}

/// The bytes of the last field with this number, or none.
inline std::string_view wire_field(std::string_view message, std::uint64_t number) {
  std::string_view found;
  for_each_field(message, [&](const WireField& field) {
    if (field.number == number) found = field.bytes;
  });
  return found;
}

}  // namespace waypost::store::imports
