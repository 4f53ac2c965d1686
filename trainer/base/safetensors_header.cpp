#include "trainer/base/safetensors_header.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

[[noreturn]] void refuse_tensor(const std::string& name, const std::string& fault) {
  throw Error(ErrorKind::damaged, concat("the tensor ", store::in_quotes(name), " ", fault));
}

std::uint64_t element_size(const std::string& name, const std::string& type) {
  static const std::map<std::string, std::uint64_t> sizes{
      {"BOOL", 1}, {"U8", 1},  {"I8", 1},  {"I16", 2}, {"F16", 2},
      {"BF16", 2}, {"I32", 4}, {"F32", 4}, {"I64", 8}, {"F64", 8}};
  const auto found = sizes.find(type);
  if (found == sizes.end()) {
    throw Error(ErrorKind::invalid,
                concat("the tensor ", store::in_quotes(name), " has the type ",
                       store::in_quotes(type), ", which cannot be read; use unquantized weights"));
  }
  return found->second;
}

TensorInfo parse_info(const std::string& name, const Json& entry, std::uint64_t data_bytes) {
  const Json& offsets = entry.at("data_offsets");
  const auto is_counts = [](const Json& list) {
    return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
  };
  if (!is_counts(offsets) || offsets.size() != 2 || !is_counts(entry.at("shape")))
    refuse_tensor(name, "has a shape or offsets that are not counts");
  const std::uint64_t first = offsets[0];
  const std::uint64_t end = offsets[1];
  if (first > end || end > data_bytes) refuse_tensor(name, "lies outside the file");
  TensorInfo info{entry.at("dtype"), entry.at("shape"), first, end - first};
  // Sizes of 0 are left out of this product, so that it bounds the strides too.
  auto needed = static_cast<std::int64_t>(element_size(name, info.type));
  for (const std::int64_t size : info.shape) {
    if (size < 0 || __builtin_mul_overflow(needed, std::max<std::int64_t>(size, 1), &needed))
      refuse_tensor(name, "has a shape that is too large");
  }
  if (std::ranges::count(info.shape, 0) > 0) needed = 0;
  if (std::cmp_not_equal(needed, info.bytes))
    refuse_tensor(name, concat("has ", info.bytes, " bytes, and its shape needs ", needed));
  return info;
}

void require_no_gap_or_overlap(const TensorInfos& infos, std::uint64_t data_bytes) {
  std::vector<const TensorInfos::value_type*> in_order;
  for (const auto& one : infos) in_order.push_back(&one);
  std::ranges::sort(in_order, {}, [](const auto* one) {
    return std::pair(one->second.offset, one->second.bytes);
  });
  std::uint64_t end = 0;
  for (const auto* one : in_order) {
    const auto& [name, info] = *one;
    if (info.offset != end)
      refuse_tensor(name, info.offset < end ? "overlaps another" : "follows a gap");
    end += info.bytes;
  }
  if (end != data_bytes) throw Error(ErrorKind::damaged, "bytes follow its last tensor");
}

}  // namespace

TensorInfos parse_safetensors_header(std::string_view json, std::uint64_t data_bytes) {
  Json header;
  try {
    header = store::parse_json(json);
  } catch (const Error&) {
    header = nullptr;
  }
  if (!header.is_object()) throw Error(ErrorKind::damaged, "its header is not a JSON object");
  TensorInfos infos;
  for (const auto& [name, entry] : header.items()) {
    try {
      if (name != "__metadata__") infos[name] = parse_info(name, entry, data_bytes);
    } catch (const Json::exception&) {
      refuse_tensor(name, "lacks a dtype, a shape or its data_offsets");
    }
  }
  require_no_gap_or_overlap(infos, data_bytes);
  return infos;
}

std::string encode_safetensors_header(const TensorInfos& infos) {
  Json header{{"__metadata__", {{"format", "pt"}}}};
  for (const auto& [name, info] : infos) {
    header[name] = {{"dtype", info.type},
                    {"shape", info.shape},
                    {"data_offsets", {info.offset, info.offset + info.bytes}}};
  }
  std::string json = store::dump(header);
  json.resize((json.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = json.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + json;
}

}  // namespace waypost::trainer
