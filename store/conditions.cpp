#include "store/conditions.hpp"

#include <sched.h>

#include <algorithm>
#include <sstream>

#include "store/files.hpp"
#include "store/limits.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

constexpr const char* allowed_variables =
    "ATEN_CPU_CAPABILITY CUBLAS_WORKSPACE_CONFIG HF_DATASETS_OFFLINE HF_HOME HF_HUB_OFFLINE "
    "JAX_ENABLE_X64 MKL_CBWR "
    "MKL_NUM_THREADS NCCL_ALGO NVIDIA_TF32_OVERRIDE OMP_NUM_THREADS ONEDNN_MAX_CPU_ISA "
    "OPENBLAS_NUM_THREADS "
    "PL_GLOBAL_SEED PYTHONHASHSEED RANDOM_SEED SEED SLURM_ARRAY_TASK_ID TF_DETERMINISTIC_OPS "
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE TRANSFORMERS_OFFLINE XLA_FLAGS PYTHONPATH "
    "WAYPOST_CAPTURE_VARIABLES ";

/// Without the folder that `waypost run` puts first.
std::string own_python_path(const std::string& path) {
  const std::size_t colon = std::min(path.find(':'), path.size());
  return path.substr(0, colon).ends_with("/dropin") ? path.substr(std::min(colon + 1, path.size()))
                                                    : path;
}

std::string processor_field(const std::string& description, std::string_view name) {
  const std::size_t start = description.find(':', description.find(concat("\n", name)));
  if (start == std::string::npos) return {};
  return std::string(
      trim(std::string_view(description).substr(start + 1, description.find('\n', start) - start)));
}

}  // namespace

std::map<std::string, std::string> telling_variables() {
  std::string names = allowed_variables + variable("WAYPOST_CAPTURE_VARIABLES");
  std::ranges::replace(names, ',', ' ');
  std::map<std::string, std::string> found;
  std::istringstream words(names);
  for (std::string name; words >> name;) {
    const std::string value =
        name == "PYTHONPATH" ? own_python_path(variable("PYTHONPATH")) : variable(name.c_str());
    if (!value.empty()) found[name] = value;
  }
  return found;
}

std::string processor_name() {
  try {
    // Only the first core's part: the kernel takes long over the rest on a large node.
    const File file = File::open_to_read("/proc/cpuinfo");
    std::string description(3 * kibibyte, '\0');
    description.resize(file.read(description.data(), description.size()));
    const std::string flags = concat(" ", processor_field(description, "flags"), " ");
    std::string name = processor_field(description, "model name");
    for (const char* widest : {"amx_bf16", "avx512_bf16", "avx512f", "avx2"}) {
      if (flags.find(concat(" ", widest, " ")) != std::string::npos)
        return concat(name, " (", widest, ")");
    }
    return name;
  } catch (const Error&) {
    return {};
  }
}

int usable_cores() {
  cpu_set_t cores{};
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 0;
}

}  // namespace waypost::store
