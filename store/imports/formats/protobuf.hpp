// Reads the wire format of Protocol Buffers, for TensorBoard's events. The protobuf library would
// add megabytes and a code generator for the ten fields that are needed. Everything here throws
// `damaged` for malformed bytes.
#pragma once

#include <cstdint>
#include <string_view>

#include "store/base/bytes.hpp"

namespace waypost::store::imports {

inline std::uint64_t read_varint(ByteReader& reader) {
  std::uint64_t value = 0;
  for (unsigned shift = 0; shift < 70; shift += 7) {
    const auto byte = reader.read<std::uint8_t>();
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  throw Error(ErrorKind::damaged, "a number has no end");
}

/// One field of a message. `bytes` points into the message.
struct WireField {
  /// Reads the field as a little-endian number of fixed width, such as a float.
  template <typename Number>
  [[nodiscard]] Number fixed() const {
    return ByteReader(bytes).read<Number>();
  }

  std::uint64_t number = 0;
  /// The value of a varint is in `varint`, and that of any other field in `bytes`.
  bool is_varint = false;
  std::uint64_t varint = 0;
  std::string_view bytes{};
};

/// Calls `use(field)` for each field of the message, in order.
template <typename Use>
void for_each_field(std::string_view message, const Use& use) {
  for (ByteReader reader(message); !reader.rest().empty();) {
    const std::uint64_t tag = read_varint(reader);
    const std::uint64_t type = tag & 7U;
    WireField field{.number = tag >> 3U, .is_varint = type == 0};
    if (type == 0) {
      field.varint = read_varint(reader);
    } else if (type == 1 || type == 5) {
      field.bytes = reader.take(type == 1 ? 8 : 4);
    } else if (type == 2) {
      field.bytes = reader.take(read_varint(reader));
    } else {
      throw Error(ErrorKind::damaged, "a field is of an unknown type");
    }
    use(field);
  }
}

/// Returns the last field with this number, or an empty field, which reads as protobuf's default.
inline WireField find_field(std::string_view message, std::uint64_t number) {
  WireField found;
  for_each_field(message, [&](const WireField& field) {
    if (field.number == number) found = field;
  });
  return found;
}

}  // namespace waypost::store::imports
