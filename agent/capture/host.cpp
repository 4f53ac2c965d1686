#include "agent/capture/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <sstream>

#include "store/base/environment.hpp"
#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"
#include "store/config/env_allowlist.hpp"

namespace waypost::agent {
namespace {

Path current_directory() noexcept {
  std::error_code gone;
  return std::filesystem::current_path(gone);
}

/// The current folder when this library was loaded: at the program's start, or at Python's import.
const Path directory_at_load = current_directory();

}  // namespace

Path starting_directory(const std::vector<std::string>& command) {
  std::error_code ignored;
  const auto files_in = [&](const Path& folder) {
    return std::ranges::count_if(command, [&](const std::string& argument) {
      return is_regular_file(folder / argument, ignored);
    });
  };
  // A script may change its folder before it imports the package. `PWD`, which the shell set, is
  // then the better guess if it holds more of the files that the command names.
  const Path shells = store::get_env("PWD");
  return shells.is_absolute() && files_in(shells) > files_in(directory_at_load) ? shells
                                                                                : directory_at_load;
}

Json describe_host() {
  utsname system{};
  uname(&system);
  std::string user = store::get_env("USER");
  if (user.empty()) user = store::get_env("LOGNAME");
  std::error_code unknown;
  return {{"hostname", store::host_name()},
          {"user", user},
          {"pid", getpid()},
          {"executable", std::filesystem::read_symlink("/proc/self/exe", unknown).native()},
          {"machine", system.machine},
          {"os", concat(system.sysname, "-", system.release)},
          {"os_type", system.sysname},
          {"os_release", system.release}};
}

Json describe_job() {
  Json job = Json::object();
  for (const char* name :
       {"SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION",
        "SLURM_JOB_ACCOUNT", "SLURM_JOB_QOS", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID",
        "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES",
        "SLURM_NTASKS", "SLURM_CPUS_PER_TASK", "SLURM_GPUS_ON_NODE", "SLURM_MEM_PER_NODE",
        "SLURM_SUBMIT_DIR"}) {
    if (const std::string value = store::get_env(name); !value.empty()) job[name] = value;
  }
  return job;
}

Json describe_start(const std::vector<std::string>& command) {
  Json launch{{"command", command},
              {"directory", starting_directory(command).native()},
              {"variables", store::allowlisted_variables()}};
  if (!store::get_env("TORCHELASTIC_RUN_ID").empty()) {
    launch["launcher_command"] = command_line(std::to_string(getppid()));
  } else if (!store::get_env("MASTER_ADDR").empty() || !store::get_env("PMI_SIZE").empty() ||
             !store::get_env("OMPI_COMM_WORLD_SIZE").empty()) {
    // The rank count is kept only under MPI or with `MASTER_ADDR`. Otherwise the tasks of a step
    // are more likely a sweep, and each is repeated alone.
    for (const char* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"}) {
      const auto ranks = store::parse_number<int>(store::get_env(name));
      if (ranks > 1)
        launch.update({{"ranks", *ranks}, {"launcher", name[0] == 'S' ? "srun" : "mpirun"}});
    }
  } else if (!store::get_env("SLURM_STEP_NUM_TASKS").empty()) {
    launch["launcher"] = "srun";
  }
  return launch;
}

std::vector<std::string> command_line(const std::string& process) {
  std::istringstream line(store::read_file("/proc/" + process + "/cmdline", 16 * store::mebibyte));
  std::vector<std::string> arguments;
  for (std::string argument; std::getline(line, argument, '\0');) arguments.push_back(argument);
  return arguments;
}

}  // namespace waypost::agent
