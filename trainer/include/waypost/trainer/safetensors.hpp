#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include <waypost/trainer/data.hpp>

namespace waypost {

/// A file in the safetensors format, read a tensor at a time. For one thread at a time.
class WAYPOST_API SafetensorsFile {
 public:
  /// Throws `damaged` unless each tensor has the bytes that its shape needs, and they fill the
  /// file without a gap or an overlap. The header may have 100 MB.
  explicit SafetensorsFile(const std::filesystem::path& file);

  [[nodiscard]] std::vector<std::string> names() const;
  /// These two throw `not_found`.
  [[nodiscard]] std::vector<std::int64_t> shape(const std::string& name) const;
  /// On the CPU, in the type that it was saved in.
  [[nodiscard]] torch::Tensor read(const std::string& name) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// The file must not exist yet.
WAYPOST_API void save_safetensors(const Tensors& tensors, const std::filesystem::path& file);

}  // namespace waypost
