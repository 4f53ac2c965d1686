#include "store/imports/formats/tensorboard_values.hpp"

#include <bit>
#include <cmath>
#include <limits>

#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/imports/formats/protobuf.hpp"

namespace waypost::store::imports {
namespace {

/// The values of TensorFlow's `DataType`.
enum class TensorType : std::uint8_t {
  f32 = 1,
  f64 = 2,
  i32 = 3,
  u8 = 4,
  i16 = 5,
  i8 = 6,
  i64 = 9,
  boolean = 10,
  bf16 = 14,
  u16 = 17,
  f16 = 19,
  u32 = 22,
  u64 = 23,
};

double widened_half(std::uint64_t bits) {
  const int exponent = static_cast<int>((bits >> 10U) & 31U);
  const auto fraction = static_cast<double>(bits & 1023U);
  double size =
      exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  if (exponent == 31) {
    size = fraction == 0 ? std::numeric_limits<double>::infinity()
                         : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & 0x8000U) != 0 ? -size : size;
}

std::optional<double> number_with_bits(TensorType type, std::uint64_t bits) {
  switch (type) {
    case TensorType::f32:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    case TensorType::f64:
      return std::bit_cast<double>(bits);
    case TensorType::bf16:
      return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16U));
    case TensorType::f16:
      return widened_half(bits);
    case TensorType::i8:
      return static_cast<std::int8_t>(bits);
    case TensorType::i16:
      return static_cast<std::int16_t>(bits);
    case TensorType::i32:
      return static_cast<std::int32_t>(bits);
    case TensorType::i64:
      return static_cast<double>(static_cast<std::int64_t>(bits));
    case TensorType::boolean:
    case TensorType::u8:
    case TensorType::u16:
    case TensorType::u32:
    case TensorType::u64:
      return static_cast<double>(bits);
  }
  return std::nullopt;
}

bool has_one_element(std::string_view shape) {
  bool is_one = true;
  for_each_field(shape, [&](const WireField& dimension) {
    if (dimension.number == 2 && find_field(dimension.bytes, 1).varint != 1) is_one = false;
  });
  return is_one;
}

/// Returns the bits of a tensor's first element. Field 4 is the raw content, 5 and 6 are packed
/// floats and doubles, and the later ones are packed varints.
std::uint64_t first_bits_in(const WireField& field) {
  if (field.is_varint) return field.varint;
  if (field.number > 6) {
    ByteReader packed(field.bytes);
    return read_varint(packed);
  }
  std::uint64_t bits = 0;
  field.bytes.copy(reinterpret_cast<char*>(&bits), sizeof bits);
  return bits;
}

void add_wire_entry(Json& map, std::string_view entry, std::size_t depth);

/// Converts a `google.protobuf.Value`. That type has only doubles, so a whole one becomes an
/// integer.
Json json_of_wire_value(std::string_view message, std::size_t depth) {
  if (depth > nesting_max) throw Error(ErrorKind::damaged, "a value is nested too deeply");
  Json value;
  for_each_field(message, [&](const WireField& field) {
    if (field.number == 2) {
      const auto number = field.fixed<double>();
      value = std::isfinite(number) ? Json(number) : Json(format_double(number));
      if (number == std::floor(number) && std::abs(number) < 1e15)
        value = static_cast<std::int64_t>(number);
    } else if (field.number == 3) {
      value = field.bytes;
    } else if (field.number == 4) {
      value = field.varint != 0;
    } else if (field.number == 5) {
      value = Json::object();
      for_each_field(field.bytes, [&](const WireField& entry) {
        add_wire_entry(value, entry.bytes, depth + 1);
      });
    } else if (field.number == 6) {
      value = Json::array();
      for_each_field(field.bytes, [&](const WireField& item) {
        value.push_back(json_of_wire_value(item.bytes, depth + 1));
      });
    }
  });
  return value;
}

void add_wire_entry(Json& map, std::string_view entry, std::size_t depth) {
  map[std::string(find_field(entry, 1).bytes)] =
      json_of_wire_value(find_field(entry, 2).bytes, depth);
}

}  // namespace

std::optional<double> scalar_of_tensor(std::string_view tensor) {
  std::uint64_t type = 0;
  bool is_scalar = true;
  // A tensor of zeros may leave its elements out.
  std::uint64_t bits = 0;
  for_each_field(tensor, [&](const WireField& field) {
    const std::uint64_t number = field.number;
    if (number == 1) type = field.varint;
    if (number == 2) is_scalar = has_one_element(field.bytes);
    const bool has_elements = (number >= 4 && number <= 7) || number == 10 || number == 11 ||
                              number == 13 || number == 16 || number == 17;
    if (has_elements && (field.is_varint || !field.bytes.empty())) bits = first_bits_in(field);
  });
  if (!is_scalar || type > 255) return std::nullopt;
  return number_with_bits(static_cast<TensorType>(type), bits);
}

Json hyperparameters_of(std::string_view content) {
  Json map = Json::object();
  for_each_field(find_field(content, 3).bytes, [&](const WireField& field) {
    if (field.number == 1) add_wire_entry(map, field.bytes, 1);
  });
  return map;
}

}  // namespace waypost::store::imports
