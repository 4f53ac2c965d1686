#pragma once

#include <cstdint>
#include <string>

#include "store/base/json.hpp"

namespace waypost::store {

/// Names one process for all time: a pid alone is reused, and means another in each container.
struct ProcessIdentity {
  /// This boot of this kernel, and the namespaces in which the other two hold. Empty if unknown.
  std::string machine;
  std::int64_t pid = 0;
  std::uint64_t start_ticks = 0;
};

ProcessIdentity this_process();
Json to_json(const ProcessIdentity& process);
ProcessIdentity process_from_json(const Json& json);

enum class Liveness : std::uint8_t { alive, gone, unknown };

/// `gone` is proof. A process of another host or container is `unknown`.
Liveness liveness_of(const ProcessIdentity& process);

/// Whether this process descends from `process`.
bool is_ancestor(const ProcessIdentity& process);

std::string host_name();

/// For a process that lasts: its heap would keep the largest size that each part of it ever had.
void trim_heap();

}  // namespace waypost::store
