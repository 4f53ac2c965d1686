#pragma once

#include "tools/bench/workload.hpp"

// Each works in an empty folder, at `scale` times its usual size, and prints what it measured.
// docs/benchmarks.md gives the methods.
namespace waypost::bench {

void measure_log_call(const Path& folder, double scale);
/// Writing, size and reading, against rows in SQLite.
void measure_points(const Path& folder, double scale);
void measure_points_indexed(const Path& folder, double scale);
void measure_start(const Path& folder, double scale);
/// Saving with a search for 1,000 secrets, against saving with no search.
void measure_checkpoint(const Path& folder, double scale);
/// It must be the first thing that its process does.
void measure_memory(const Path& folder, double scale);

}  // namespace waypost::bench
