// The baseline that the store is measured against: the obvious way to keep metrics in SQLite, done
// well. measurements.cpp writes the same workload to both.
#pragma once

#include <memory>

#include "tools/bench/workload.hpp"

struct sqlite3;

namespace waypost::bench {

/// A table with a row for each point and a commit for each step, by prepared statements. WAL with
/// `synchronous=NORMAL` gives what `log` gives: safe from SIGKILL, but not from a power cut.
class SqliteRows {
 public:
  /// An index on name and step slows writing and may speed reading, so both kinds are measured.
  SqliteRows(const Path& file, bool has_index);

  /// Inserts the first `steps` steps, and moves them from the WAL into the database file.
  void write(Workload& workload, std::int64_t steps);
  Curve read(std::string_view name);

 private:
  void execute(const char* sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
};

}  // namespace waypost::bench
