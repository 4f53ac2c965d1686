#include "store/config/env_allowlist.hpp"

#include <algorithm>

#include "store/base/environment.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

constexpr const char* allowed_variables =
    "ATEN_CPU_CAPABILITY CUBLAS_WORKSPACE_CONFIG HF_DATASETS_OFFLINE HF_HOME HF_HUB_OFFLINE "
    "JAX_ENABLE_X64 MKL_CBWR MKL_NUM_THREADS NCCL_ALGO NVIDIA_TF32_OVERRIDE OMP_NUM_THREADS "
    "ONEDNN_MAX_CPU_ISA OPENBLAS_NUM_THREADS PL_GLOBAL_SEED PYTHONHASHSEED PYTHONPATH RANDOM_SEED "
    "SEED SLURM_ARRAY_TASK_ID TF_DETERMINISTIC_OPS TORCH_ALLOW_TF32_CUBLAS_OVERRIDE "
    "TRANSFORMERS_OFFLINE WAYPOST_CAPTURE_VARIABLES XLA_FLAGS ";

/// Removes the folder that `waypost run` puts first, which is no part of what the user set.
std::string own_python_path(const std::string& path) {
  const std::size_t colon = std::min(path.find(':'), path.size());
  return path.substr(0, colon).ends_with("/dropin") ? path.substr(std::min(colon + 1, path.size()))
                                                    : path;
}

}  // namespace

std::map<std::string, std::string> allowlisted_variables() {
  const std::string names = allowed_variables + get_env("WAYPOST_CAPTURE_VARIABLES");
  std::map<std::string, std::string> found;
  for (const std::string_view item : split(names, ", \t\n")) {
    const std::string name(item);
    const std::string value =
        name == "PYTHONPATH" ? own_python_path(get_env("PYTHONPATH")) : get_env(name.c_str());
    if (!value.empty()) found[name] = value;
  }
  return found;
}

}  // namespace waypost::store
