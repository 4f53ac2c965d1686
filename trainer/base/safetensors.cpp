// Implements <waypost/trainer/safetensors.hpp>. The header is parsed and checked in
// safetensors_header.cpp. A new element type needs a row in the table of each of the two files.

#include <algorithm>
#include <array>

#include <waypost/trainer/safetensors.hpp>

#include "store/base/bytes.hpp"
#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/safetensors_header.hpp"

namespace waypost {
namespace {

constexpr std::uint64_t length_bytes = 8;
constexpr std::uint64_t header_bytes_max = 100'000'000;

struct NamedType {
  std::string_view name;
  torch::Dtype type;
};

constexpr std::array<NamedType, 10> named_types{{{"BOOL", torch::kBool},
                                                 {"U8", torch::kUInt8},
                                                 {"I8", torch::kInt8},
                                                 {"I16", torch::kInt16},
                                                 {"I32", torch::kInt32},
                                                 {"I64", torch::kInt64},
                                                 {"F16", torch::kFloat16},
                                                 {"BF16", torch::kBFloat16},
                                                 {"F32", torch::kFloat32},
                                                 {"F64", torch::kFloat64}}};

std::uint64_t header_length(const store::File& file, std::uint64_t file_bytes) {
  const std::string start = file.read_at(0, 32);
  trainer::require(!start.starts_with("version https://git-lfs"),
                   "it is only Git LFS's pointer; fetch it with `git lfs pull`");
  const auto length = start.size() < length_bytes ? 0 : store::load<std::uint64_t>(start.data());
  if (length == 0 || length > std::min(header_bytes_max, file_bytes - length_bytes))
    throw Error(ErrorKind::damaged, "it does not start as a safetensors file does");
  return length;
}

}  // namespace

struct SafetensorsFile::Contents {
  [[nodiscard]] const trainer::TensorInfo& info_of(const std::string& name) const {
    const auto found = infos.find(name);
    if (found != infos.end()) return found->second;
    throw Error(ErrorKind::not_found, concat(path, " has no tensor ", name));
  }

  Path path;
  store::File file;
  std::uint64_t data_start = 0;
  trainer::TensorInfos infos;
};

SafetensorsFile::SafetensorsFile(const std::filesystem::path& file) {
  store::File opened = store::File::open_to_read(file);
  try {
    std::error_code unknown;
    const std::uint64_t bytes = std::filesystem::file_size(file, unknown);
    const std::uint64_t length = header_length(opened, unknown ? 0 : bytes);
    trainer::TensorInfos infos = trainer::parse_safetensors_header(
        opened.read_at(length_bytes, length), bytes - length_bytes - length);
    contents_ = std::make_shared<Contents>(file, std::move(opened), length_bytes + length,
                                           std::move(infos));
  } catch (const Error& error) {
    const bool is_damaged = error.kind() == ErrorKind::damaged;
    throw Error(error.kind(), concat(file, is_damaged ? " is damaged or cut short: " : ": ",
                                     error.what(), is_damaged ? "; copy it again" : ""));
  }
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> names;
  for (const auto& [name, info] : contents_->infos) names.push_back(name);
  return names;
}

std::vector<std::int64_t> SafetensorsFile::shape(const std::string& name) const {
  return contents_->info_of(name).shape;
}

torch::Dtype SafetensorsFile::type(const std::string& name) const {
  return std::ranges::find(named_types, contents_->info_of(name).type, &NamedType::name)->type;
}

torch::Tensor SafetensorsFile::read(const std::string& name) const {
  const trainer::TensorInfo& info = contents_->info_of(name);
  torch::Tensor tensor = torch::empty(info.shape, type(name));
  contents_->file.seek(contents_->data_start + info.offset);
  if (contents_->file.read(static_cast<char*>(tensor.data_ptr()), info.bytes) != info.bytes)
    throw Error(ErrorKind::damaged, concat(contents_->path, " was cut short while it was read"));
  return tensor;
}

void save_safetensors(const Tensors& tensors, const std::filesystem::path& file) {
  save_safetensors(tensors, file, [&](const std::string& name) { return tensors.at(name); });
}

void save_safetensors(const Tensors& layout, const std::filesystem::path& file,
                      const std::function<torch::Tensor(const std::string&)>& make) {
  // The widest first, so that each is aligned for a reader that maps the file.
  std::vector<std::pair<std::string, torch::Tensor>> in_order(layout.begin(), layout.end());
  std::ranges::stable_sort(in_order, std::greater(),
                           [](const auto& one) { return one.second.element_size(); });
  trainer::TensorInfos infos;
  std::uint64_t offset = 0;
  for (const auto& [name, tensor] : in_order) {
    const auto* const type = std::ranges::find(named_types, tensor.scalar_type(), &NamedType::type);
    trainer::require(type != named_types.end(), "the tensor ", name, " is of the type ",
                     toString(tensor.scalar_type()), ", which has no file");
    infos[name] = {std::string(type->name), tensor.sizes().vec(), offset, tensor.nbytes()};
    offset += tensor.nbytes();
  }
  const std::string header = trainer::encode_safetensors_header(infos);
  const store::File output = store::File::create(file);
  output.write_at(0, header);
  for (const auto& [name, tensor] : in_order) {
    const torch::Tensor plain = make(name).detach().cpu().contiguous();
    trainer::require(plain.sizes() == tensor.sizes() && plain.dtype() == tensor.dtype(),
                     "the tensor ", name, " has another shape or type than its layout");
    output.write_at(header.size() + infos[name].offset,
                    {static_cast<const char*>(plain.const_data_ptr()), plain.nbytes()});
  }
}

}  // namespace waypost
