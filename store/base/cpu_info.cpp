#include "store/base/cpu_info.hpp"

#include <sched.h>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

std::string processor_field(const std::string& description, std::string_view name) {
  const std::size_t start = description.find(':', description.find(concat("\n", name)));
  if (start == std::string::npos) return {};
  return std::string(
      trim(std::string_view(description).substr(start + 1, description.find('\n', start) - start)));
}

}  // namespace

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
