#include "agent/host.hpp"

#include <sys/utsname.h>
#include <unistd.h>

#include <filesystem>
#include <sstream>

#include "store/files.hpp"
#include "store/limits.hpp"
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

store::Json describe_job() {
  store::Json job = store::Json::object();
  for (const char* name :
       {"SLURM_JOB_ID", "SLURM_JOB_NAME", "SLURM_CLUSTER_NAME", "SLURM_JOB_PARTITION",
        "SLURM_JOB_ACCOUNT", "SLURM_JOB_QOS", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID",
        "SLURM_STEP_ID", "SLURM_RESTART_COUNT", "SLURM_JOB_NODELIST", "SLURM_JOB_NUM_NODES",
        "SLURM_NTASKS", "SLURM_CPUS_PER_TASK", "SLURM_GPUS_ON_NODE", "SLURM_MEM_PER_NODE",
        "SLURM_SUBMIT_DIR"}) {
    if (const std::string value = store::variable(name); !value.empty()) job[name] = value;
  }
  return job;
}

std::vector<std::string> command_words() {
  std::istringstream line(store::read_file("/proc/self/cmdline", 16 * store::mebibyte));
  std::vector<std::string> words;
  for (std::string word; std::getline(line, word, '\0');) words.push_back(word);
  return words;
}

}  // namespace waypost::agent
