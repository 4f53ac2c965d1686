// The subcommands that only read the store. Each has a `.cpp` file of its name in this folder,
// which asks tools/query/ and prints the answer. tools/cli/args/viewing.cpp fills in the arguments,
// and has the help for each member.
//
// Each function takes the value of `--store`, and returns the exit status. It throws `UsageError`
// for wrong usage, and `Error` if it can give no answer. If a part is damaged, it prints the rest,
// names the damage on stderr, and returns `exit_failure`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/commands.hpp"

namespace waypost::cli {

struct ListArguments {
  std::vector<std::string> where;
  std::vector<std::string> states;
  std::vector<std::string> projects;
  std::vector<std::string> names;
  std::vector<std::string> tags;
  std::vector<std::string> params;
  std::vector<std::string> metrics;
  std::vector<std::string> columns;
  std::string sort;
  std::optional<std::size_t> limit;
  bool only_unsent = false;
  bool with_archived = false;
  bool reverse = false;
  bool as_csv = false;
  bool as_json = false;
};
int list(const std::string& store_path, const ListArguments& arguments);

struct TableArguments {
  std::vector<std::string> keys;
  std::vector<std::string> group_by;
  std::vector<std::string> columns;
  std::string sort;
  std::string format;
  bool as_json = false;
};
int table(const std::string& store_path, const TableArguments& arguments);

int show(const std::string& store_path, const std::string& reference, bool as_json);

struct DiffArguments {
  std::vector<std::string> keys;
  std::vector<std::string> attempts;
  bool as_json = false;
};
int diff(const std::string& store_path, const DiffArguments& arguments);

struct LogsArguments {
  std::string key;
  std::optional<int> rank;
  std::optional<std::uint64_t> attempt;
  std::optional<std::size_t> tail;
  bool follow = false;
  bool as_json = false;
};
int logs(const std::string& store_path, const LogsArguments& arguments);

struct PlotArguments {
  /// Whether the lines go to a program or a figure, and not to the terminal.
  [[nodiscard]] bool wants_data() const { return as_json || !output.empty(); }

  /// The positional arguments: experiments, and perhaps metrics after them.
  std::vector<std::string> words;
  std::vector<std::string> metrics;
  std::vector<std::string> group_by;
  std::string x = "step";
  std::string center = "mean";
  std::string band = "std";
  std::string output;
  std::optional<double> y_min;
  std::optional<double> y_max;
  std::optional<int> rank;
  std::optional<std::int64_t> from;
  std::optional<std::int64_t> to;
  std::optional<std::size_t> width;
  std::optional<std::size_t> height;
  bool per_rank = false;
  bool by_time = false;
  bool is_logarithmic = false;
  bool follow = false;
  bool as_json = false;
};
int plot(const std::string& store_path, const PlotArguments& arguments);

struct SqlArguments {
  std::string query;
  bool all = false;
  bool as_json = false;
  bool as_csv = false;
};
int sql(const std::string& store_path, const SqlArguments& arguments);

struct UiArguments {
  std::optional<std::uint16_t> port;
  bool edits = false;
  bool as_json = false;
};
/// Serves the viewer until SIGINT or SIGTERM.
int serve_ui(const std::string& store_path, const UiArguments& arguments);

struct ExportArguments {
  bool sends_secrets = false;
  bool anonymizes = false;
  std::vector<std::string> keys;
  std::string format;
  std::string file;
  std::optional<std::int64_t> step;
  std::string output;
  bool all = false;
};
int export_points(const std::string& store_path, ExportArguments arguments);

}  // namespace waypost::cli
