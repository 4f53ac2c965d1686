// Encodes the files that Comet's panels read: histograms, curves, confusion matrices, tables and
// sound. The C++ API, the Python package, its `comet_ml` layer and the trainer all encode them
// here. Everything throws `invalid` for bad input, with a message that names the cure.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/error.hpp>

namespace waypost::agent {

/// The edges of the bins lie on both sides of `offset`, at distances that grow by `factor` from
/// `start` to `stop`. The defaults are those of Comet's SDK.
struct HistogramBins {
  double start = 1e-12;
  double stop = 1e20;
  double factor = 1.1;
  double offset = 0;
};

/// Counts values, which may come in several parts. One thread at a time may use it.
class WAYPOST_API Histogram {
 public:
  explicit Histogram(const HistogramBins& bins = {});

  /// Counts each value but NaN. The outermost bins take whatever lies beyond `stop`.
  void add(std::span<const double> values);
  void add(std::span<const float> values);
  [[nodiscard]] bool is_empty() const;
  /// Returns a file of the type `histogram3d`. The histogram must not be empty.
  [[nodiscard]] std::string file() const;

 private:
  void count(double value);

  HistogramBins bins_;
  /// The lower edge of each bin, in rising order.
  std::vector<double> edges_;
  std::vector<std::uint64_t> counts_;
};

/// Returns the distance between the elements that a histogram of a watched tensor counts, so that
/// it counts 16,384 at most. The distance shares no factor with the tensor's size, and so the
/// sample does not keep to a few columns of a matrix.
WAYPOST_API std::int64_t sampling_stride(std::int64_t size);

/// Returns a file of the type `curve`, without the points that are not finite.
WAYPOST_API std::string curve_file(std::span<const double> x, std::span<const double> y,
                                   std::string_view name);

/// How a confusion matrix is shown.
struct ConfusionLayout {
  /// The classes' names. A class that has none is shown by its number.
  std::vector<std::string> labels{};
  std::string title = "Confusion Matrix";
  std::string row_label = "Actual Category";
  std::string column_label = "Predicted Category";
  /// How many examples each cell lists, by their indexes.
  std::size_t examples_max = 25;
  /// Of more classes than this, those with the most errors are kept.
  std::size_t classes_max = 100;
  /// The classes to keep in place of those.
  std::optional<std::vector<std::size_t>> selected{};
};

/// Returns a file of the type `confusion-matrix`, from the two classes of each example.
WAYPOST_API std::string confusion_file(std::span<const std::int64_t> actual,
                                       std::span<const std::int64_t> predicted,
                                       const ConfusionLayout& layout);
/// Does the same for a square matrix that has a row for each actual class.
WAYPOST_API std::string confusion_file(const std::vector<std::vector<double>>& matrix,
                                       const ConfusionLayout& layout);

/// Returns a CSV file, in which no cell is a formula. `delimiter` is a comma or a tab.
WAYPOST_API std::string table_file(const std::vector<std::vector<std::string>>& rows,
                                   char delimiter = ',');

/// Returns a 16-bit WAV file of interleaved samples. The loudest sample gets the full scale if it
/// is over `full_scale`, so a `full_scale` of 0 normalizes the sound.
WAYPOST_API std::string wav_file(std::span<const double> samples, std::int64_t sample_rate,
                                 std::int64_t channels, double full_scale);

}  // namespace waypost::agent
