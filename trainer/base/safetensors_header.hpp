// Parses and encodes the header of a safetensors file. Such a file is the header's length in 8
// bytes, the header in JSON, and then the tensors' bytes. Model files are untrusted input, so this
// part needs no LibTorch and has a fuzzer. safetensors.cpp reads and writes the tensors.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::trainer {

struct TensorInfo {
  /// The format's name for the element type, such as `F32`.
  std::string type;
  std::vector<std::int64_t> shape;
  /// Where the tensor's bytes begin, counted from the end of the header.
  std::uint64_t offset = 0;
  std::uint64_t bytes = 0;
};

using TensorInfos = std::map<std::string, TensorInfo>;

/// Throws `damaged` unless the tensors fill exactly `data_bytes`, each with what its shape needs.
TensorInfos parse_safetensors_header(std::string_view json, std::uint64_t data_bytes);

/// Returns the header with its length in front, padded so that the data is aligned to 8 bytes.
std::string encode_safetensors_header(const TensorInfos& infos);

}  // namespace waypost::trainer
