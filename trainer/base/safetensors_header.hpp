#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// A safetensors file is its header's length in 8 bytes, that header in JSON, and the tensors'
// bytes.
namespace waypost::trainer {

struct TensorInfo {
  /// Such as `F32`.
  std::string type;
  std::vector<std::int64_t> shape;
  /// From the end of the header.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

using TensorInfos = std::map<std::string, TensorInfo>;

/// Throws `damaged` unless the tensors fill exactly `data_bytes`, each with what its shape needs.
TensorInfos parse_safetensors_header(std::string_view json, std::uint64_t data_bytes);

/// With its length in front.
std::string encode_safetensors_header(const TensorInfos& infos);

}  // namespace waypost::trainer
