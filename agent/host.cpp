#include "agent/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>

#include "store/process.hpp"
#include "store/settings.hpp"
#include "store/text.hpp"

namespace waypost::agent {

store::Json describe_host() {
  utsname system{};
  uname(&system);
  std::string user = store::variable("USER");
  if (user.empty()) user = store::variable("LOGNAME");
  std::error_code unknown;
  return {{"hostname", store::host_name()},
          {"user", user},
          {"pid", getpid()},
          {"executable", std::filesystem::read_symlink("/proc/self/exe", unknown).native()},
          {"machine", system.machine},
          {"os", store::concat(system.sysname, "-", system.release)},
          {"os_type", system.sysname},
          {"os_release", system.release}};
}

}  // namespace waypost::agent
