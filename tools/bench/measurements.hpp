// The measurements of `waypost-bench`. Each works in an empty `folder`, at `scale` times its usual
// size, and prints its figure beside a baseline and a goal. Each throws if its own checks show that
// the figure would be wrong. docs/internals/benchmarks.md gives the methods.
#pragma once

#include "tools/bench/workload.hpp"

namespace waypost::bench {

/// Measures one logging call, against a bare write(2) of the same bytes.
void measure_log_call(const Path& folder, double scale);

/// Measures writing, size on disk and reading, against a row for each point in SQLite.
void measure_points(const Path& folder, double scale);

/// Does the same as `measure_points`, with an index on SQLite's table.
void measure_points_indexed(const Path& folder, double scale);

/// Measures starting a run in a crowded store, against starting one in an empty store.
void measure_start(const Path& folder, double scale);

/// Measures saving a checkpoint with a search for 1,000 secrets, against saving with no search.
void measure_checkpoint(const Path& folder, double scale);

/// Measures the peak memory of a long run. The peak is the whole process's, so this must run first.
void measure_memory(const Path& folder, double scale);

}  // namespace waypost::bench
