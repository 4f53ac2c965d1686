// A header is either refused, or its tensors lie inside the file and fill it.

#include <algorithm>
#include <array>
#include <cstdlib>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "trainer/base/safetensors_header.hpp"

namespace {

void check(std::string_view json, std::uint64_t data_bytes) {
  waypost::trainer::TensorInfos infos;
  try {
    infos = waypost::trainer::parse_safetensors_header(json, data_bytes);
  } catch (const waypost::Error&) {
    return;
  }
  std::vector<bool> is_taken(data_bytes);
  for (const auto& [name, info] : infos) {
    std::uint64_t elements = 1;
    for (const std::int64_t size : info.shape) elements *= static_cast<std::uint64_t>(size);
    if (elements > info.bytes || info.bytes > 8 * elements) std::abort();
    for (std::uint64_t at = info.offset; at < info.offset + info.bytes; ++at) {
      if (is_taken.at(at)) std::abort();
      is_taken[at] = true;
    }
  }
  if (std::ranges::count(is_taken, false) > 0) std::abort();
}

/// Chance would hardly ever write a header, so five bytes choose each tensor's entries.
std::string header_from(std::string_view bytes) {
  constexpr std::array numbers{"0",
                               "1",
                               "2",
                               "4",
                               "8",
                               "12",
                               "-1",
                               "1.5",
                               "null",
                               "4294967296",
                               "9223372036854775808",
                               "18446744073709551615"};
  constexpr std::array types{"\"F32\"", "\"U8\"", "\"BF16\"", "7"};
  std::string json = R"({"__metadata__":{})";
  for (; bytes.size() >= 5; bytes.remove_prefix(5)) {
    const auto pick = [&](const auto& list, std::size_t at) {
      return list[static_cast<unsigned char>(bytes[at]) % list.size()];
    };
    json += waypost::store::concat(",\"", bytes.size(), R"(":{"dtype":)", pick(types, 0),
                                   R"(,"shape":[)", pick(numbers, 1), ",", pick(numbers, 2),
                                   R"(],"data_offsets":[)", pick(numbers, 3), ",", pick(numbers, 4),
                                   "]}");
  }
  return json + "}";
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  if (size == 0) return 0;
  const std::uint64_t data_bytes = std::uint64_t{static_cast<unsigned char>(data[0]) % 4U} * 4;
  check({data + 1, size - 1}, data_bytes);
  check(header_from({data + 1, size - 1}), data_bytes);
  return 0;
}
