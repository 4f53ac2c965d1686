#include "store/base/process.hpp"

#include <malloc.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include <waypost/error.hpp>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

struct ProcessStatus {
  std::int64_t parent = 0;
  std::uint64_t start_ticks = 0;
  bool has_exited = false;
};

std::string read_or_empty(const Path& file) {
  try {
    return read_file(file, mebibyte);
  } catch (const Error&) {
    return {};
  }
}

std::optional<ProcessStatus> status_of(std::int64_t pid) {
  const std::string line = read_or_empty(concat("/proc/", pid, "/stat"));
  // The command's name, in brackets, may hold anything. proc(5) numbers the next field 3.
  const auto fields = split(std::string_view(line).substr(line.rfind(')') + 1), " ");
  if (fields.size() < 20) return std::nullopt;
  const auto field = [&](std::size_t number) { return fields[number - 3]; };
  // A process whose main thread has ended shows as a zombie while its other threads still run.
  return ProcessStatus{.parent = parse_number<std::int64_t>(field(4)).value_or(0),
                       .start_ticks = parse_number<std::uint64_t>(field(22)).value_or(0),
                       .has_exited = field(3) == "Z" && field(20) == "1"};
}

std::string link_target(const char* link) {
  std::error_code absent;
  return std::filesystem::read_symlink(link, absent).native();
}

std::string this_machine() {
  const std::string boot(trim(read_or_empty("/proc/sys/kernel/random/boot_id")));
  // A container may have the host's /proc, whose pids are not its own.
  if (boot.empty() || link_target("/proc/self") != std::to_string(getpid())) return {};
  return concat(host_name(), " ", boot, " ", link_target("/proc/self/ns/pid"), " ",
                link_target("/proc/self/ns/time"));
}

bool is_here(const ProcessIdentity& process) {
  return process.pid > 0 && !process.machine.empty() && process.machine == this_machine();
}

}  // namespace

ProcessIdentity this_process() {
  const auto status = status_of(getpid());
  if (!status) return {.machine = "", .pid = getpid()};
  return {.machine = this_machine(), .pid = getpid(), .start_ticks = status->start_ticks};
}

Json to_json(const ProcessIdentity& process) {
  return {{"machine", process.machine}, {"pid", process.pid}, {"start_ticks", process.start_ticks}};
}

ProcessIdentity process_from_json(const Json& json) {
  if (!json.is_object()) return {};
  return {.machine = json.value("machine", ""),
          .pid = json.value("pid", std::int64_t{0}),
          .start_ticks = json.value("start_ticks", std::uint64_t{0})};
}

Liveness liveness_of(const ProcessIdentity& process) {
  if (!is_here(process)) return Liveness::unknown;
  if (kill(static_cast<pid_t>(process.pid), 0) != 0 && errno == ESRCH) return Liveness::gone;
  const auto status = status_of(process.pid);
  if (!status) return Liveness::unknown;  // /proc may hide other users' processes.
  return status->start_ticks != process.start_ticks || status->has_exited ? Liveness::gone
                                                                          : Liveness::alive;
}

bool is_ancestor(const ProcessIdentity& process) {
  if (liveness_of(process) != Liveness::alive) return false;
  for (std::int64_t pid = getppid(); pid > 0;
       pid = status_of(pid).value_or(ProcessStatus{}).parent) {
    if (pid == process.pid) return true;
  }
  return false;
}

std::string host_name() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

void trim_heap() {
#ifdef __GLIBC__
  // Unless it is fixed, glibc raises this threshold with each large block that is freed, and each
  // thread's heap then keeps twice that much.
  [[maybe_unused]] static const int is_fixed = mallopt(M_MMAP_THRESHOLD, 128 * 1024);
  malloc_trim(0);
#endif
}

}  // namespace waypost::store
