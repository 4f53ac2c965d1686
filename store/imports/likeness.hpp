#pragma once

#include <string>

#include "store/experiment.hpp"
#include "store/imports/log.hpp"

// Whether a log has been imported before, perhaps when it was shorter or longer.
namespace waypost::store::imports {

/// The number of the record that holds a log's first call. The start, the end and the names come
/// before it, so that a log which has grown only adds records.
inline constexpr std::uint64_t first_call_record = 5;

struct Opening {
  /// Of the format, and the calls up to the first row. Empty if there is no call.
  std::string hash;
  std::optional<std::int64_t> time_ms;
  /// Filled only if the log has no row.
  Findings findings;
};

Opening opening_of(const Log& log);

/// Whether one of the two begins with the other. The runs of a sweep may share their opening.
bool is_same_run(const Log& log, Experiment& experiment, const Attempt& attempt);

}  // namespace waypost::store::imports
