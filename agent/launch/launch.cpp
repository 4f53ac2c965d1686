#include "agent/launch/launch.hpp"

#include <vector>

#include "agent/launch/launchers.hpp"
#include "store/base/check.hpp"
#include "store/base/environment.hpp"
#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/process.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

/// Evaluates the table's patterns, whose syntax `Launcher` describes.
class TableReader {
 public:
  explicit TableReader(const VariableLookup& variables) : variables_(&variables) {}

  [[nodiscard]] std::string text(std::string_view pattern) const { return choose(pattern).second; }

  /// Returns nothing unless the value is a whole number from 0.
  [[nodiscard]] std::optional<int> number(std::string_view pattern) const {
    const auto parsed = store::parse_number<int>(store::trim(text(pattern)));
    return parsed >= 0 ? parsed : std::nullopt;
  }

  /// Like `number`, but throws `invalid` for a bad value, since a guess would mix two ranks'
  /// series.
  [[nodiscard]] std::optional<int> rank(std::string_view pattern) const {
    const auto [alternative, value] = choose(pattern);
    const auto parsed = store::parse_number<int>(store::trim(value));
    // PyTorch scripts say "not distributed" with -1.
    if (value.empty() || parsed == -1) return std::nullopt;
    if (parsed >= 0 && parsed <= store::rank_max) return parsed;
    throw Error(ErrorKind::invalid,
                concat(alternative.substr(1, alternative.size() - 2), " is ",
                       store::in_quotes(value), ", which is not a rank; correct or unset it"));
  }

  [[nodiscard]] bool applies(const Launcher& row) const {
    return row.marker.empty() || !text(row.marker).empty();
  }

 private:
  /// Returns the first alternative that has a value, and that value.
  [[nodiscard]] std::pair<std::string_view, std::string> choose(std::string_view pattern) const {
    while (!pattern.empty()) {
      const std::string_view alternative = pattern.substr(0, pattern.find('|'));
      if (std::string value = expand(alternative); !value.empty())
        return {alternative, std::move(value)};
      pattern.remove_prefix(std::min(alternative.size() + 1, pattern.size()));
    }
    return {};
  }

  /// Replaces each `{NAME}` by its value. Returns an empty string if one of them is unset.
  [[nodiscard]] std::string expand(std::string_view rest) const {
    std::string result;
    while (rest.find('{') != std::string_view::npos) {
      const std::size_t open = rest.find('{');
      const std::size_t close = rest.find('}');
      WAYPOST_CHECK(close != std::string_view::npos && close > open);
      const std::string_view name = rest.substr(open + 1, close - open - 1);
      std::string value = (*variables_)(std::string(name.substr(0, name.find_first_of("%+"))));
      if (name.ends_with('+') && value == "0") return {};
      if (name.ends_with('%')) value = value.substr(0, value.rfind('-'));
      if (value.empty()) return {};
      result.append(rest.substr(0, open)).append(value);
      rest.remove_prefix(close + 1);
    }
    return result.append(rest);
  }

  const VariableLookup* variables_;
};

Job job_from(const TableReader& read) {
  for (const Launcher& row : launchers()) {
    if (!read.applies(row) || read.text(row.job).empty()) continue;
    const std::string cluster = read.text(row.cluster) + "/";
    const std::string id = read.text(row.job_id);
    return {.name = cluster + read.text(row.job),
            .id = id.empty() ? "" : cluster + id,
            .restart = read.number(row.restart).value_or(read.text(row.restart) == "Y" ? 1 : 0),
            .start_id = read.text(row.job_start_id)};
  }
  return {};
}

constexpr std::string_view ranks_on_node = "{LOCAL_WORLD_SIZE}|{LOCAL_SIZE}";

/// Returns the global rank for a node's number and a local rank. Lightning does not say how many
/// ranks each node has, but the other numbers often leave only one possibility.
std::optional<int> rank_from_node(const TableReader& read, int local_rank) {
  const int node = read.number("{NODE_RANK}|{GROUP_RANK}").value_or(0);
  if (node == 0) return local_rank;
  const int size = std::min(read.number("{WORLD_SIZE}").value_or(0), store::rank_max);
  const int nodes = read.number("{NNODES}|{NUM_NODES}|{SLURM_JOB_NUM_NODES}").value_or(0);
  std::vector<int> possible;
  for (int each = local_rank + 1; each <= size; ++each) {
    if (size % each == 0 && size / each > node && (nodes == 0 || size / each == nodes))
      possible.push_back(each);
  }
  if (const auto each = read.number(ranks_on_node)) possible = {*each};
  if (possible.size() == 1 && possible.front() <= store::rank_max / node)
    return (node * possible.front()) + local_rank;
  return std::nullopt;
}

/// The row that gave the rank, which is null if none did, and that rank.
struct Ranking {
  const Launcher* row = nullptr;
  int rank = 0;
  bool is_known = true;
};

Ranking ranking_from(const TableReader& read) {
  const std::optional<int> own_local_rank = read.number("{LOCAL_RANK}");
  for (const Launcher& row : launchers()) {
    if (!read.applies(row)) continue;
    const std::optional<int> local_rank = read.number(row.local_rank);
    if (row.rank.empty() && local_rank) {
      const int local = read.rank(row.local_rank).value_or(0);
      const std::optional<int> counted = rank_from_node(read, local);
      return {&row, counted.value_or(local + 1), counted.has_value()};
    }
    const std::optional<int> rank = read.rank(row.rank);
    if (!rank) continue;
    // The workers that a task starts inherit its rank, and only `LOCAL_RANK` is their own.
    const bool is_inherited =
        own_local_rank > 0 && own_local_rank != local_rank && (local_rank || own_local_rank > rank);
    if (!is_inherited) return {&row, *rank};
  }
  return {};
}

int local_rank_from(const TableReader& read, int rank) {
  for (const Launcher& row : launchers()) {
    const std::optional<int> local_rank = read.number(row.local_rank);
    if (local_rank && (row.rank.empty() || read.number(row.rank) == rank)) return *local_rank;
  }
  return rank;
}

/// Returns one name for the master's host, whether `address` is `localhost`, the bare name, or the
/// name with its domain.
std::string master_name(const std::string& address, const std::string& host) {
  const bool is_loopback =
      address == "localhost" || address == "::1" || address.starts_with("127.");
  const std::string& name = is_loopback ? host : address;
  const bool is_number = name.find_first_not_of("0123456789.") == std::string::npos;
  return is_number ? name : name.substr(0, name.find('.'));
}

}  // namespace

LaunchInfo launch_from(const VariableLookup& variables, const std::string& host,
                       std::optional<int> given_rank) {
  const TableReader read(variables);
  const Ranking ranking = ranking_from(read);
  LaunchInfo launch{.rank = given_rank.value_or(ranking.rank),
                    .is_rank_known = given_rank || ranking.is_known,
                    .job = job_from(read)};
  if (ranking.row == nullptr && !given_rank) return launch;
  const Launcher row = ranking.row != nullptr ? *ranking.row : Launcher{};
  const std::string address = read.text("{MASTER_ADDR}");
  const int size = read.number("{WORLD_SIZE}").value_or(read.number(row.size).value_or(0));
  launch.local_rank = local_rank_from(read, ranking.row != nullptr ? ranking.rank : launch.rank);
  launch.size = given_rank ? 0 : size;
  launch.is_distributed = !address.empty() || (row.is_distributed && size > 1);
  // PyTorch's workers are one launch even if each node is a step or an MPI world of its own.
  const bool is_worker = read.number("{RANK}") || read.number("{LOCAL_RANK}");
  launch.is_task = !is_worker && !given_rank;
  launch.is_on_one_node = size > 0 && read.number(ranks_on_node) == size;
  launch.is_elastic = read.number("{TORCHELASTIC_MAX_RESTARTS}") > 0;
  launch.elastic_restart = read.number("{TORCHELASTIC_RESTART_COUNT}").value_or(0);
  const std::string launch_id = is_worker ? "" : read.text(row.launch_id);
  launch.is_unique = !launch_id.empty();
  const std::string run_id = read.text("{TORCHELASTIC_RUN_ID}");
  const bool has_run_id = !run_id.empty() && run_id != "none";
  if (!has_run_id || launch.is_on_one_node) launch.master = master_name(address, host);
  // Each torchrun agent counts only its own workers' failures, so several nodes disagree.
  const int shared_restart = launch.is_on_one_node ? launch.elastic_restart : 0;
  launch.identity = store::content_hash(
      concat(launch.job.id, ";", launch.job.restart, ";", launch.job.start_id, ";", launch_id, ";",
             run_id, ";", shared_restart, ";", read.text("{MASTER_PORT}"), ";", size));
  return launch;
}

LaunchInfo detect_launch(const std::map<std::string, std::string>& overrides,
                         std::optional<int> given_rank) {
  const auto value_of = [&](const std::string& name) {
    const auto found = overrides.find(name);
    return found != overrides.end() ? found->second : store::get_env(name.c_str());
  };
  return launch_from(value_of, store::host_name(), given_rank);
}

LaunchInfo detect_shared_launch(std::map<std::string, std::string> overrides,
                                std::optional<int> given_rank) {
  LaunchInfo launch = detect_launch(overrides, given_rank);
  const auto node = store::parse_number<int>(store::get_env("NODE_RANK"));
  if (!launch.identity.empty() || !node || store::get_env("MASTER_ADDR").empty()) return launch;
  overrides["LOCAL_RANK"] = "0";
  launch = detect_launch(overrides, given_rank);
  // Until the ranks are started, `WORLD_SIZE` may count the nodes, and so proves nothing.
  launch.is_rank_known = *node == 0 || !store::get_env("LOCAL_WORLD_SIZE").empty();
  return launch;
}

}  // namespace waypost::agent
