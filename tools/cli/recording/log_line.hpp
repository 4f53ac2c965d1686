#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "store/imports/rows/row_maker.hpp"

namespace waypost::cli {

/// One logging call, as a shell gave it.
struct LogLine {
  std::optional<std::int64_t> step{};
  std::optional<double> epoch{};
  std::string context{};
  std::vector<std::pair<std::string, double>> metrics{};
  store::Json params = store::Json::object();
  /// It is the first line to give a time, which a logging call cannot take.
  bool has_first_time = false;
};

/// Gives the names in a line the meanings that `import` gives to columns.
class LineParser : private store::imports::LogSink {
 public:
  /// `defaults` place a line that does not place itself. Their context must outlive this.
  LineParser(const store::imports::TableHints& hints, const Position& defaults);

  /// Both throw `invalid` for what they leave out. `take` still gives the rest.
  void add(const std::vector<std::string>& names, std::span<const store::imports::Entry> entries);
  void add_json(std::string_view text);

  /// What was added since the last call.
  LogLine take();

 private:
  void add_row(const store::imports::Row& row) override;
  void add_params(const store::Json& map) override { line_.params.update(map); }

  store::imports::RowMaker maker_;
  LogLine empty_;
  LogLine line_;
  bool has_seen_time_ = false;
};

}  // namespace waypost::cli
