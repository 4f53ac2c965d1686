// Logging histograms, curves, confusion matrices, tables, sound and video from C++. Include this
// header beside <waypost/waypost.hpp>:
//
//   waypost::log_histogram(run, activations, "activations", step);
//
// Each call stores a file of the type that Comet shows in the matching panel. Like the logging
// calls of `Run`, these never throw, and bad input gets a failed status and one warning. HTML is
// logged by `Run::log_html`. docs/how-to/rich-data.md gives the rules.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/run.hpp>

namespace waypost {

/// Logs how the values are distributed. NaN is not counted, and there must be some other value.
WAYPOST_API Status log_histogram(Run& run, std::span<const double> values, std::string_view name,
                                 std::optional<std::int64_t> step = {}) noexcept;
/// Does the same for values of single precision.
WAYPOST_API Status log_histogram(Run& run, std::span<const float> values, std::string_view name,
                                 std::optional<std::int64_t> step = {}) noexcept;

/// Logs a whole curve, such as a ROC curve. A point that is not finite is left out.
WAYPOST_API Status log_curve(Run& run, std::span<const double> x, std::span<const double> y,
                             std::string_view name, std::optional<std::int64_t> step = {}) noexcept;

/// Logs how often each class was taken for each other. Classes count from 0, and `labels` names
/// them. Of more than 100 classes, those with the most errors are kept.
WAYPOST_API Status log_confusion_matrix(Run& run, std::span<const std::int64_t> actual,
                                        std::span<const std::int64_t> predicted,
                                        std::string_view name,
                                        std::optional<std::int64_t> step = {},
                                        const std::vector<std::string>& labels = {}) noexcept;

/// The contents of a table. Every row must have a value for each column.
struct Table {
  std::vector<std::string> columns{};
  std::vector<std::vector<Value>> rows{};
};

/// Logs a table as the file `NAME.csv`. A null value is an empty cell.
WAYPOST_API Status log_table(Run& run, const Table& table, std::string_view name,
                             std::optional<std::int64_t> step = {}) noexcept;

/// Sound whose samples go from -1 to 1. The samples are borrowed until the logging call returns.
struct Audio {
  /// With several channels, the samples of one moment lie side by side.
  std::span<const float> samples{};
  std::int64_t sample_rate = 0;
  std::int64_t channels = 1;
};

/// Logs sound as a 16-bit WAV file. Sound that is too loud is scaled down, and is not clipped.
WAYPOST_API Status log_audio(Run& run, const Audio& audio, std::string_view name,
                             std::optional<std::int64_t> step = {}) noexcept;

/// Copies a video file into the store. `name` defaults to the file's own.
WAYPOST_API Status log_video(Run& run, const std::filesystem::path& file,
                             std::string_view name = {},
                             std::optional<std::int64_t> step = {}) noexcept;

}  // namespace waypost
