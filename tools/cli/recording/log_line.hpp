// Parses the input of `waypost log` (log.cpp) into logging calls. It uses the importer's
// `RowMaker`, so that a name such as `step` or `split` means the same here as in an imported table.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "store/imports/rows/row_maker.hpp"

namespace waypost::cli {

/// One logging call, which owns its text.
struct LogLine {
  std::optional<std::int64_t> step{};
  std::optional<double> epoch{};
  std::string context{};
  std::vector<std::pair<std::string, double>> metrics{};
  Json params = Json::object();
  /// This is the first line to give a time. A logging call cannot take one, so the user is warned.
  bool has_first_time = false;
};

/// Parses the lines of one stream. Call `add` or `add_json` for a line, and then `take`.
class LineParser : private store::imports::LogSink {
 public:
  /// `defaults` supply the step, epoch and context of a line that lacks them. The text of their
  /// context must outlive the parser.
  LineParser(const store::imports::TableHints& hints, const Position& defaults);

  /// `add` and `add_json` throw `invalid` for what they leave out. `take` still returns the rest.
  void add(const std::vector<std::string>& names, std::span<const store::imports::Entry> entries);
  void add_json(std::string_view text);

  /// Returns what was added since the last call. A line without metrics has the default position.
  LogLine take();

 private:
  void add_row(const store::imports::Row& row) override;
  void add_params(const Json& map) override { line_.params.update(map); }

  store::imports::RowMaker maker_;
  LogLine empty_;
  LogLine line_;
  bool has_seen_time_ = false;
};

}  // namespace waypost::cli
