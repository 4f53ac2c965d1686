// Reads and writes Hugging Face's safetensors format, in which checkpoints keep their tensors.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <waypost/trainer/data.hpp>

namespace waypost {

/// An open file, which is read one tensor at a time. Copies share the open file, so only one thread
/// at a time may use any of them.
class WAYPOST_API SafetensorsFile {
 public:
  /// Throws `damaged` unless each tensor has the bytes that its shape needs, and they fill the
  /// file without a gap or an overlap. The header may have 100 MB.
  explicit SafetensorsFile(const std::filesystem::path& file);

  /// Returns the tensors' names, sorted.
  [[nodiscard]] std::vector<std::string> names() const;
  /// `shape`, `type` and `read` throw `not_found` for a name that the file lacks.
  [[nodiscard]] std::vector<std::int64_t> shape(const std::string& name) const;
  [[nodiscard]] torch::Dtype type(const std::string& name) const;
  /// Returns a new tensor on the CPU, of the type that it was saved in.
  [[nodiscard]] torch::Tensor read(const std::string& name) const;

 private:
  struct Contents;
  std::shared_ptr<const Contents> contents_;
};

/// Writes tensors from any device to `file`, which must not exist yet. The file is not synced.
WAYPOST_API void save_safetensors(const Tensors& tensors, const std::filesystem::path& file);
/// Writes tensors that need not all be in memory at once. `layout` gives only their names, shapes
/// and types, and may be on the meta device. `make` is called for each of them in turn.
WAYPOST_API void save_safetensors(const Tensors& layout, const std::filesystem::path& file,
                                  const std::function<torch::Tensor(const std::string&)>& make);

}  // namespace waypost
