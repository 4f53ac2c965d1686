// Implements the public rich_data.hpp: each call encodes its input with rich_formats.hpp, and logs
// the result as a file.
#include <waypost/rich_data.hpp>

#include "agent/rich_formats.hpp"
#include "agent/run/active_run.hpp"
#include "agent/run/run_registry.hpp"
#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost {
namespace {

/// Returns `log()`, and turns any exception into a failed status and one warning of the run's.
template <typename Log>
Status with_warning(const Run& run, std::string_view operation, Log log) noexcept {
  Status status;
  try {
    const std::string& attempt = run.attempt();
    try {
      return log();
    } catch (const std::exception& error) {
      status.message = concat(operation, ": ", error.what());
    }
    for (const std::shared_ptr<agent::ActiveRun>& active : agent::open_runs()) {
      if (active->placement().attempt == attempt)
        active->notifier().warn_once(operation, status.message);
    }
  } catch (const std::exception& error) {
    status.message = concat(operation, ": ", error.what());
  }
  return status;
}

AssetOptions chart_options(std::string_view name, std::optional<std::int64_t> step,
                           const char* type) {
  return {.name = std::string(name), .step = step, .type = type, .extension = "json"};
}

template <typename Number>
Status log_counted(Run& run, std::span<const Number> values, std::string_view name,
                   std::optional<std::int64_t> step) noexcept {
  return with_warning(run, "log_histogram", [&] {
    agent::Histogram histogram;
    histogram.add(values);
    return run.log_data(histogram.file(), chart_options(name, step, "histogram3d"));
  });
}

std::string cell_text(const Value& value) {
  const Json cell = store::parse_json(value.json());
  if (cell.is_null()) return "";
  return cell.is_string() ? cell.get<std::string>() : value.json();
}

}  // namespace

Status log_histogram(Run& run, std::span<const double> values, std::string_view name,
                     std::optional<std::int64_t> step) noexcept {
  return log_counted(run, values, name, step);
}

Status log_histogram(Run& run, std::span<const float> values, std::string_view name,
                     std::optional<std::int64_t> step) noexcept {
  return log_counted(run, values, name, step);
}

Status log_curve(Run& run, std::span<const double> x, std::span<const double> y,
                 std::string_view name, std::optional<std::int64_t> step) noexcept {
  return with_warning(run, "log_curve", [&] {
    return run.log_data(agent::curve_file(x, y, name), chart_options(name, step, "curve"));
  });
}

Status log_confusion_matrix(Run& run, std::span<const std::int64_t> actual,
                            std::span<const std::int64_t> predicted, std::string_view name,
                            std::optional<std::int64_t> step,
                            const std::vector<std::string>& labels) noexcept {
  return with_warning(run, "log_confusion_matrix", [&] {
    return run.log_data(
        agent::confusion_file(actual, predicted, {.labels = labels, .title = std::string(name)}),
        chart_options(name, step, "confusion-matrix"));
  });
}

Status log_table(Run& run, const Table& table, std::string_view name,
                 std::optional<std::int64_t> step) noexcept {
  return with_warning(run, "log_table", [&] {
    if (table.columns.empty()) throw Error(ErrorKind::invalid, "the table is empty; name a column");
    std::vector<std::vector<std::string>> lines{table.columns};
    for (const std::vector<Value>& row : table.rows) {
      if (row.size() != table.columns.size()) {
        throw Error(ErrorKind::invalid, concat("a row has ", store::pluralize(row.size(), "cell"),
                                               "; give one for each column"));
      }
      std::vector<std::string>& line = lines.emplace_back();
      for (const Value& value : row) line.push_back(cell_text(value));
    }
    return run.log_data(agent::table_file(lines),
                        {.name = concat(name, name.ends_with(".csv") ? "" : ".csv"), .step = step});
  });
}

Status log_audio(Run& run, const Audio& audio, std::string_view name,
                 std::optional<std::int64_t> step) noexcept {
  return with_warning(run, "log_audio", [&] {
    const std::vector<double> samples(audio.samples.begin(), audio.samples.end());
    return run.log_data(
        agent::wav_file(samples, audio.sample_rate, audio.channels, 1),
        {.name = std::string(name), .step = step, .type = "audio", .extension = "wav"});
  });
}

Status log_video(Run& run, const std::filesystem::path& file, std::string_view name,
                 std::optional<std::int64_t> step) noexcept {
  return with_warning(run, "log_video", [&] {
    return run.log_asset(file, {.name = std::string(name), .step = step, .type = "video"});
  });
}

}  // namespace waypost
