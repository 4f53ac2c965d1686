#include "agent/os/system_metrics.hpp"

#include <sched.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <sstream>

#include "store/base/files.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

using Row = std::vector<std::string>;

/// Returns the fields of each line that has any. A file that cannot be read has no lines.
std::vector<Row> rows_of(const std::string& file) {
  std::ifstream lines(file);
  std::vector<Row> rows;
  for (std::string line; std::getline(lines, line);) {
    // In a process's `stat`, the command's name may hold anything, and ends in a bracket.
    line.erase(0, line.rfind(')') + 1);
    std::ranges::replace(line, ':', ' ');
    std::istringstream fields(line);
    Row row{std::istream_iterator<std::string>(fields), {}};
    if (!row.empty()) rows.push_back(std::move(row));
  }
  return rows;
}

/// Adds up the numbers in these columns. proc(5) says what each column holds.
double sum_of(const Row& row, std::initializer_list<std::size_t> columns) {
  double sum = 0;
  for (const std::size_t column : columns) {
    if (column < row.size()) sum += store::parse_number<double>(row[column]).value_or(0);
  }
  return sum;
}

/// Returns the processor time of a process and all of its descendants, living or waited for.
double ticks_of_tree(const std::string& pid) {
  double ticks = 0;
  for (const Row& row : rows_of(concat("/proc/", pid, "/stat")))
    ticks += sum_of(row, {11, 12, 13, 14});
  std::error_code gone;
  for (std::filesystem::directory_iterator task(concat("/proc/", pid, "/task"), gone), end;
       task != end; task.increment(gone)) {
    for (const Row& children : rows_of(task->path() / "children")) {
      for (const std::string& child : children) ticks += ticks_of_tree(child);
    }
  }
  return ticks;
}

/// On a shared node, only the cores that the job was given get a metric each.
bool is_own_core(int core) {
  cpu_set_t cores;
  return sched_getaffinity(getpid(), sizeof cores, &cores) != 0 ||
         CPU_ISSET(static_cast<std::size_t>(core), &cores);
}

void count_processors(MetricSamples& counters) {
  for (const Row& row : rows_of("/proc/stat")) {
    if (!row[0].starts_with("cpu")) continue;
    const auto core = store::parse_number<int>(row[0].substr(3));
    if (core && !is_own_core(*core)) continue;
    const std::string name =
        core ? store::zero_padded(static_cast<std::uint64_t>(*core) + 1, 2) : "avg";
    counters["busy " + name] = sum_of(row, {1, 2, 3, 6, 7, 8});
    counters["all " + name] = sum_of(row, {1, 2, 3, 4, 5, 6, 7, 8});
  }
  counters["own"] = ticks_of_tree("self");
}

void count_disks(MetricSamples& counters) {
  constexpr double sector_bytes = 512;
  for (const Row& row : rows_of("/proc/diskstats")) {
    // Partitions and mapped devices would count their disk's bytes again.
    std::error_code absent;
    if (row.size() < 10 || !std::filesystem::exists("/sys/block/" + row[2] + "/device", absent))
      continue;
    counters["sys.disk.read_bps"] += sector_bytes * sum_of(row, {5});
    counters["sys.disk.write_bps"] += sector_bytes * sum_of(row, {9});
  }
}

void count_network(MetricSamples& counters) {
  for (const Row& row : rows_of("/proc/net/dev")) {
    const bool is_outside = row[0] != "lo";
    counters["sys.network.receive_bps"] += is_outside ? sum_of(row, {1}) : 0;
    counters["sys.network.send_bps"] += is_outside ? sum_of(row, {9}) : 0;
  }
}

void read_memory(MetricSamples& samples) {
  MetricSamples bytes;
  for (const Row& row : rows_of("/proc/meminfo")) bytes[row[0]] = 1024 * sum_of(row, {1});
  const double total = bytes["MemTotal"];
  const double available = bytes["MemAvailable"];
  if (total == 0) return;
  samples["sys.ram.total"] = total;
  samples["sys.ram.available"] = available;
  samples["sys.ram.used"] = total - available;
  samples["sys.ram.percent.used"] = 100 * (total - available) / total;
}

void read_root_disk(MetricSamples& samples) {
  struct statvfs root{};
  if (statvfs("/", &root) != 0 || root.f_blocks == root.f_bfree) return;
  const auto used = static_cast<double>(root.f_blocks - root.f_bfree);
  samples["sys.disk.root.used"] = used * static_cast<double>(root.f_frsize);
  samples["sys.disk.root.percent.used"] = 100 * used / (used + static_cast<double>(root.f_bavail));
}

}  // namespace

SystemMetrics::SystemMetrics(const Capture& capture)
    : capture_(capture), counters_(read_counters()) {}

MetricSamples SystemMetrics::read_counters() const {
  MetricSamples counters;
  if (*capture_.cpu) count_processors(counters);
  if (*capture_.disk) count_disks(counters);
  if (*capture_.network) count_network(counters);
  return counters;
}

MetricSamples SystemMetrics::read() {
  const MetricSamples before = std::exchange(counters_, read_counters());
  const auto then = std::exchange(counted_at_, std::chrono::steady_clock::now());
  const double seconds = std::chrono::duration<double>(counted_at_ - then).count();
  MetricSamples growth;
  for (const auto& [name, count] : counters_) {
    if (before.contains(name)) growth[name] = std::max(0.0, count - before.at(name));
  }
  MetricSamples samples;
  for (const auto& [name, amount] : growth) {
    if (name.ends_with("_bps")) samples[name] = amount / seconds;
    if (!name.starts_with("all ") || amount == 0) continue;
    const double percent = 100 * growth.at("busy " + name.substr(4)) / amount;
    samples["sys.cpu.percent." + name.substr(4)] = percent;
    if (name != "all avg") continue;
    samples["sys.compute.overall"] = percent;
    samples["sys.compute.utilized"] = std::min(100.0, 100 * growth.at("own") / amount);
  }
  if (*capture_.cpu) {
    read_memory(samples);
    for (const Row& row : rows_of("/proc/loadavg")) samples["sys.load.avg"] = sum_of(row, {0});
  }
  if (*capture_.disk) read_root_disk(samples);
  return samples;
}

}  // namespace waypost::agent
