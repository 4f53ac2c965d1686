#include "trainer/program/installation.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>
#include <initializer_list>
#include <string_view>
#include <vector>

#include <ATen/Parallel.h>
#include <torch/version.h>
#ifdef WAYPOST_TORCH_CUDA
#include <cuda_runtime_api.h>
#include <nccl.h>
#endif

#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

/// Returns the paths of the loaded libraries whose file names begin with one of `prefixes`.
std::vector<std::string> loaded_libraries(std::initializer_list<std::string_view> prefixes) {
  std::vector<std::string> paths;
  link_map* first = nullptr;
  dlinfo(dlopen(nullptr, RTLD_LAZY), RTLD_DI_LINKMAP, static_cast<void*>(&first));
  for (const link_map* library = first; library != nullptr; library = library->l_next) {
    const std::filesystem::path path(library->l_name);
    for (const std::string_view prefix : prefixes)
      if (path.filename().native().starts_with(prefix)) paths.push_back(path.lexically_normal());
  }
  return paths;
}

#ifdef WAYPOST_TORCH_CUDA

/// Returns null for 0, which is the version of a driver that is not there.
store::Json cuda_version_text(int version) {
  if (version == 0) return nullptr;
  return store::concat(version / 1000, ".", version % 1000 / 10);
}

void describe_cuda(store::Json& installation) {
  int runtime = 0;
  int driver = 0;
  int count = 0;
  cudaRuntimeGetVersion(&runtime);
  cudaDriverGetVersion(&driver);
  const cudaError_t status = cudaGetDeviceCount(&count);
  store::Json& cuda = installation["cuda"];
  cuda = {{"runtime", cuda_version_text(runtime == 0 ? CUDART_VERSION : runtime)},
          {"driver", cuda_version_text(driver)},
          {"error", nullptr}};
  if (status != cudaSuccess)
    cuda["error"] = driver == 0 ? "there is no NVIDIA driver here" : cudaGetErrorString(status);
#ifdef WAYPOST_CUDA
  cuda["has_kernel"] = true;
#else
  cuda["has_kernel"] = false;
#endif
  for (int index = 0; status == cudaSuccess && index < count; ++index) {
    cudaDeviceProp card{};
    if (cudaGetDeviceProperties(&card, index) != cudaSuccess) continue;
    installation["gpus"].push_back({{"device", store::concat("cuda:", index)},
                                    {"name", std::string(card.name)},
                                    {"capability", store::concat(card.major, ".", card.minor)},
                                    {"memory_bytes", card.totalGlobalMem}});
  }
  // A LibTorch that holds NCCL within itself does not export this function.
  int nccl = NCCL_VERSION_CODE;
  if (void* const ask = dlsym(RTLD_DEFAULT, "ncclGetVersion"))
    reinterpret_cast<decltype(&ncclGetVersion)>(ask)(&nccl);
  installation["nccl"] = store::concat(nccl / 10000, ".", nccl / 100 % 100, ".", nccl % 100);
}

#endif

}  // namespace

std::string describe_installation() {
  std::error_code unknown;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", unknown);
  const auto mpi = program.parent_path().parent_path() / "lib" / "libwaypost_mpi.so";
  const store::Json libtorch{{"version", TORCH_VERSION},
                             {"library", loaded_libraries({"libtorch_cpu"}).at(0)}};
  store::Json installation{{"program", program.native()},
                           {"version", WAYPOST_VERSION},
                           {"libtorch", libtorch},
                           {"openmp", loaded_libraries({"libgomp", "libiomp5", "libomp"})},
                           {"threads", at::get_num_threads()},
                           {"has_mpi", exists(mpi, unknown)}};
  installation["cuda"] = nullptr;
  installation["nccl"] = nullptr;
  installation["gpus"] = store::Json::array();
#ifdef WAYPOST_TORCH_CUDA
  describe_cuda(installation);
#endif
  return store::dump(installation);
}

}  // namespace waypost::trainer
