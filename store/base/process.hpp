// Identifies a process, and finds out whether it still runs, from /proc. Each attempt stores its
// process's identity. Only proof of death lets another process seal that attempt's journal, so
// these functions answer `unknown` whenever they cannot be sure.
#pragma once

#include <cstdint>
#include <string>

#include "store/base/json.hpp"

namespace waypost::store {

/// Names one process for all time. A pid alone would not do: pids are reused, and each container
/// has its own.
struct ProcessIdentity {
  /// The host, the boot of its kernel, and the namespaces in which `pid` and `start_ticks` hold.
  /// Empty if they are unknown.
  std::string machine;
  std::int64_t pid = 0;
  /// When the process started, in clock ticks since the boot.
  std::uint64_t start_ticks = 0;
};

ProcessIdentity this_process();
Json to_json(const ProcessIdentity& process);
/// Is the inverse of `to_json`. Missing fields give an identity whose liveness is `unknown`.
ProcessIdentity process_from_json(const Json& json);

enum class Liveness : std::uint8_t { alive, gone, unknown };

/// `gone` is proof that the process has ended. A process of another host, container or boot is
/// `unknown`.
Liveness liveness_of(const ProcessIdentity& process);

/// Whether `process` is alive, and is this process's parent, or that one's, and so on.
bool is_ancestor(const ProcessIdentity& process);

std::string host_name();

/// Returns free heap memory to the system. A long-lived command calls this after large work, or it
/// would keep the most memory that it ever had. It changes malloc's settings for the whole process.
void trim_heap();

}  // namespace waypost::store
