#pragma once

#include <memory>

#include "tools/bench/workload.hpp"

struct sqlite3;

namespace waypost::bench {

/// The baseline: a row a point, a commit a step, and prepared statements. WAL with
/// `synchronous=NORMAL` gives what `log` gives: safe from SIGKILL, but not from a power cut.
class SqliteRows {
 public:
  /// An index on name and step slows writing and may speed reading, so both kinds are measured.
  SqliteRows(const Path& file, bool has_index);

  void write(Workload& workload, std::int64_t steps);
  Curve read(std::string_view name);

 private:
  void execute(const char* sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace waypost::bench
