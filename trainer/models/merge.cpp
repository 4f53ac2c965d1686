#include "trainer/models/merge.hpp"

#include <malloc.h>

#include <map>

#include <torch/types.h>
#include <waypost/trainer/safetensors.hpp>
#include <waypost/trainer/world.hpp>

#include "store/base/temp_files.hpp"
#include "trainer/base/messages.hpp"
#include "trainer/base/rounding.hpp"
#include "trainer/models/lora.hpp"
#include "trainer/models/pretrained.hpp"

namespace waypost::trainer {
namespace {

/// An adapter's pairs of matrices, by the base's tensors that they change.
class AdapterPairs {
 public:
  /// Throws `invalid` unless each of the adapter's tensors belongs to a matrix of the base.
  AdapterPairs(const Path& adapter, const ModelFolder& base)
      : file_(adapter / adapter_weights_file),
        settings_(settings_of_adapter(adapter)),
        is_transposed_(store::parse_json(base.files.at("config.json")).at("model_type") == "gpt2") {
    std::map<std::string, std::vector<std::int64_t>> shapes;
    for (const Path& path : weight_files(base.path)) {
      const SafetensorsFile shard(path);
      for (const std::string& name : shard.names()) shapes[name] = shard.shape(name);
    }
    for (const std::string& name : file_.names()) {
      const std::string layer = name.substr(0, name.rfind(".lora_"));
      std::string target = concat(layer, ".weight").erase(0, prefix.size());
      // A model that was saved without its output layer has no prefix.
      if (!shapes.contains(target)) target.erase(0, target.find('.') + 1);
      require(name.starts_with(prefix) && (name == layer + a_end || name == layer + b_end) &&
                  fits(layer, shapes[target]),
              "the adapter's ", store::in_quotes(name),
              " does not fit the model; name the one that it was trained on");
      layers_[target] = layer;
    }
  }

  /// Returns the base's tensor of this name with its pair added, if it has one. The sum is taken in
  /// fp32, and is rounded once.
  [[nodiscard]] torch::Tensor added_to(const std::string& name, torch::Tensor weights) const {
    const auto found = layers_.find(name);
    if (found == layers_.end()) return weights;
    const torch::Tensor sum = weights.to(torch::kFloat);
    (is_transposed_ ? sum.t() : sum)
        .addmm_(file_.read(found->second + b_end).to(torch::kFloat),
                file_.read(found->second + a_end).to(torch::kFloat), 1,
                *settings_.alpha / static_cast<double>(settings_.rank));
    return rounded_stochastically(sum, weights.scalar_type());
  }

 private:
  static constexpr std::string_view prefix = "base_model.model.";
  static constexpr const char* a_end = ".lora_A.weight";
  static constexpr const char* b_end = ".lora_B.weight";

  [[nodiscard]] bool fits(const std::string& layer, const std::vector<std::int64_t>& shape) const {
    return shape.size() == 2 &&
           file_.shape(layer + a_end) ==
               std::vector{settings_.rank, shape[is_transposed_ ? 0 : 1]} &&
           file_.shape(layer + b_end) == std::vector{shape[is_transposed_ ? 1 : 0], settings_.rank};
  }

  SafetensorsFile file_;
  LoraSettings settings_;
  /// GPT-2 stores its matrices as (inputs, outputs).
  bool is_transposed_;
  /// The start of each pair's names, by the name of its tensor in the base.
  std::map<std::string, std::string> layers_;
};

void merge_shard(const AdapterPairs& pairs, const Path& source, const Path& target) {
  const SafetensorsFile shard(source);
  Tensors layout;
  for (const std::string& name : shard.names())
    layout[name] =
        torch::empty(shard.shape(name), torch::dtype(shard.type(name)).device(torch::kMeta));
  store::make_folders(target.parent_path());
  save_safetensors(layout, target, [&](const std::string& name) {
    require(!StopSignals::has_come(), "stopped, and nothing was written");
    return pairs.added_to(name, shard.read(name));
  });
}

}  // namespace

std::uint64_t merge_adapter(const Merging& merging) {
  require(store::is_present(merging.adapter / adapter_config_file),
          "this is a whole model, not a LoRA adapter; leave out --merge");
  // Each tensor gets pages of its own. On the heap, small objects would split the room that one has
  // left, so that the next would not fit, and the heap would grow to the size of the model.
  mallopt(M_MMAP_THRESHOLD, 128 * store::kibibyte);
  const ModelFolder base(merging.base.empty() ? base_of_adapter(merging.adapter) : merging.base);
  const std::string hash = load_pretrained(base, WeightUse::hashed).hash;
  require(merging.base_hash.empty() || merging.base_hash == hash, base.path,
          " is not the model that this adapter was trained on; ",
          "name that one's folder with --model");
  const AdapterPairs pairs(merging.adapter, base);

  // The outer folder keeps other users out until each file has its mode.
  const store::TempFolder closed(merging.output.parent_path());
  std::error_code has_no_modes;
  std::filesystem::permissions(
      closed.path(), std::filesystem::perms::group_all | std::filesystem::perms::others_all,
      std::filesystem::perm_options::remove, has_no_modes);
  const Path folder = closed.make("merged");
  std::uint64_t bytes = 0;
  const auto finish_file = [&](const Path& name) {
    const store::File file = store::File::open_to_write(folder / name);
    for (const Path& source : {base.path / name, merging.adapter / adapter_weights_file}) {
      if (store::is_present(source)) file.restrict_to(source);
    }
    file.sync();
    bytes += std::filesystem::file_size(folder / name);
  };

  // The adapter has the tokenizer and the chat template that it was trained with.
  std::map<std::string, std::string> files = tokenizer_files(merging.adapter);
  files.insert(base.files.begin(), base.files.end());
  for (const Path& shard : weight_files(base.path)) {
    const Path name = shard.lexically_relative(base.path);
    merge_shard(pairs, shard, folder / name);
    finish_file(name);
  }
  if (!store::is_present(folder / "model.safetensors"))
    files[shard_index_file] = store::read_file(base.path / shard_index_file, model_file_bytes_max);
  for (const auto& [name, content] : files) {
    store::write_synced(folder / name, content);
    finish_file(name);
  }
  store::sync_folder(folder);
  store::rename_synced(folder, merging.output);
  return bytes;
}

}  // namespace waypost::trainer
