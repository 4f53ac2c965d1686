#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tools/cli/commands.hpp"

// The subcommands that only read the store.
namespace waypost::cli {

struct ListArguments {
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
  bool reverse = false;
  bool as_json = false;
};
int list(const std::string& store_path, const ListArguments& arguments);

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
  /// Experiments, and perhaps metrics after them.
  std::vector<std::string> words;
  std::vector<std::string> metrics;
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
  bool as_json = false;
};
/// Returns at SIGINT or SIGTERM.
int serve_ui(const std::string& store_path, const UiArguments& arguments);

struct ExportArguments {
  bool sends_secrets = false;
  std::vector<std::string> keys;
  std::string format;
  std::string file;
  std::string output;
  bool all = false;
};
int export_points(const std::string& store_path, ExportArguments arguments);

}  // namespace waypost::cli
