#include "agent/rich_formats.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "store/base/csv_text.hpp"
#include "store/base/json.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {
namespace {

template <typename... Parts>
void require_input(bool is_met, const Parts&... message) {
  if (!is_met) throw Error(ErrorKind::invalid, concat(message...));
}

/// A whole number is written without a fraction, as Comet's SDK writes counts.
Json chart_number(double value) {
  const bool is_whole = value == std::trunc(value) && std::abs(value) < 0x1p53;
  return is_whole ? Json(static_cast<std::int64_t>(value)) : Json(value);
}

struct ConfusionCell {
  double count = 0;
  std::vector<std::size_t> examples{};
};

/// The cells that are not empty, by their actual and their predicted class.
using ConfusionCells = std::map<std::pair<std::size_t, std::size_t>, ConfusionCell>;

std::vector<std::size_t> shown_classes(const ConfusionCells& cells, std::size_t classes,
                                       const ConfusionLayout& layout) {
  if (layout.selected) {
    for (const std::size_t one : *layout.selected)
      require_input(one < classes, "class ", one, " is selected, but the last is ", classes - 1);
    return *layout.selected;
  }
  std::vector<double> errors(classes);
  for (const auto& [place, cell] : cells) {
    if (place.first == place.second) continue;
    errors[place.first] += cell.count;
    errors[place.second] += cell.count;
  }
  std::vector<std::size_t> shown(classes);
  std::iota(shown.begin(), shown.end(), std::size_t{0});
  std::ranges::stable_sort(shown, {}, [&](std::size_t one) { return -errors[one]; });
  shown.resize(std::min(classes, layout.classes_max));
  std::ranges::sort(shown);
  return shown;
}

std::string encode_confusion(const ConfusionCells& cells, std::size_t classes, bool has_examples,
                             const ConfusionLayout& layout) {
  const std::vector<std::size_t> shown = shown_classes(cells, classes, layout);
  require_input(!shown.empty() && shown.size() <= 2048,
                "a confusion matrix shows 1 to 2,048 classes; ask for a number in that range");
  const ConfusionCell empty;
  Json labels;
  Json matrix;
  Json examples;
  for (const std::size_t row : shown) {
    labels.push_back(row < layout.labels.size() ? layout.labels[row] : std::to_string(row));
    matrix.emplace_back();
    examples.emplace_back();
    for (const std::size_t column : shown) {
      const auto found = cells.find({row, column});
      const ConfusionCell& cell = found == cells.end() ? empty : found->second;
      matrix.back().push_back(chart_number(cell.count));
      examples.back().push_back(cell.examples.empty() ? Json() : Json(cell.examples));
    }
  }
  return store::dump({{"version", 1},
                      {"title", layout.title},
                      {"labels", labels},
                      {"matrix", matrix},
                      {"rowLabel", layout.row_label},
                      {"columnLabel", layout.column_label},
                      {"maxSamplesPerCell", layout.examples_max},
                      {"sampleMatrix", has_examples ? examples : Json()},
                      {"type", has_examples ? Json("integer") : Json()}});
}

void append_little_endian(std::string& bytes, std::int64_t number, unsigned size) {
  for (unsigned index = 0; index < size; ++index)
    bytes += static_cast<char>(static_cast<std::uint64_t>(number) >> (8 * index));
}

}  // namespace

Histogram::Histogram(const HistogramBins& bins) : bins_(bins) {
  require_input(bins.factor > 1 && bins.start > 0 && bins.start < bins.stop &&
                    std::isfinite(bins.stop + bins.offset + bins.factor),
                "a histogram needs finite bins, with a step over 1, and 0 < start < stop");
  std::vector<double> distances{bins.start};
  while (bins.offset + (distances.back() * bins.factor) <= bins.stop) {
    require_input(distances.size() < 1'000'000, "the histogram has too many bins; raise its step");
    distances.push_back(distances.back() * bins.factor);
  }
  edges_.push_back(-std::numeric_limits<double>::infinity());
  for (std::size_t index = distances.size(); index-- > 0;)
    edges_.push_back(bins.offset - distances[index]);
  edges_.push_back(bins.offset);
  for (const double distance : distances) edges_.push_back(bins.offset + distance);
  counts_.resize(edges_.size());
}

void Histogram::count(double value) {
  if (std::isnan(value)) return;
  // This is a binary search without branches, since random values would mispredict half of them.
  std::size_t bin = 0;
  for (std::size_t left = edges_.size(); left > 1; left -= left / 2)
    bin += static_cast<std::size_t>(edges_[bin + (left / 2)] <= value) * (left / 2);
  ++counts_[bin];
}

void Histogram::add(std::span<const double> values) {
  for (const double value : values) count(value);
}

void Histogram::add(std::span<const float> values) {
  for (const float value : values) count(value);
}

bool Histogram::is_empty() const {
  return std::ranges::all_of(counts_, [](std::uint64_t one) { return one == 0; });
}

std::string Histogram::file() const {
  require_input(!is_empty(), "the histogram is empty; give at least one number that is not NaN");
  Json counted;
  for (std::size_t bin = 0; bin < counts_.size(); ++bin) {
    if (counts_[bin] > 0) counted.push_back({bin, counts_[bin]});
  }
  return store::dump({{"version", 2},
                      {"index_values", std::move(counted)},
                      {"values", nullptr},
                      {"offset", chart_number(bins_.offset)},
                      {"start", bins_.start},
                      {"stop", bins_.stop},
                      {"step", bins_.factor}});
}

std::int64_t sampling_stride(std::int64_t size) {
  constexpr std::int64_t sample_max = 16'384;
  std::int64_t stride = std::max<std::int64_t>(1, (size + sample_max - 1) / sample_max);
  while (std::gcd(stride, size) > 1) ++stride;
  return stride;
}

std::string curve_file(std::span<const double> x, std::span<const double> y,
                       std::string_view name) {
  require_input(x.size() == y.size(), "the curve ", store::in_quotes(name), " has ", x.size(),
                " x and ", y.size(), " y; give as many of each");
  Json xs;
  Json ys;
  for (std::size_t index = 0; index < x.size(); ++index) {
    if (!std::isfinite(x[index]) || !std::isfinite(y[index])) continue;
    xs.push_back(chart_number(x[index]));
    ys.push_back(chart_number(y[index]));
  }
  require_input(!xs.empty(), "the curve ", store::in_quotes(name),
                " is empty; give at least one finite point");
  return store::dump({{"x", std::move(xs)}, {"y", std::move(ys)}, {"name", name}});
}

std::string confusion_file(std::span<const std::int64_t> actual,
                           std::span<const std::int64_t> predicted, const ConfusionLayout& layout) {
  require_input(actual.size() == predicted.size() && !actual.empty(), "there are ", actual.size(),
                " actual and ", predicted.size(),
                " predicted classes; give one of each for every example");
  ConfusionCells cells;
  std::size_t classes = layout.labels.size();
  for (std::size_t example = 0; example < actual.size(); ++example) {
    const auto row = static_cast<std::size_t>(actual[example]);
    const auto column = static_cast<std::size_t>(predicted[example]);
    require_input(std::max(row, column) < 1'000'000,
                  "classes are numbered from 0 to 999,999; leave out the examples that have no "
                  "class, such as those marked -100");
    require_input(layout.labels.empty() || std::max(row, column) < layout.labels.size(), "class ",
                  std::max(row, column), " has no label; classes count from 0, and need one each");
    classes = std::max({classes, row + 1, column + 1});
    ConfusionCell& cell = cells[{row, column}];
    ++cell.count;
    if (cell.examples.size() < layout.examples_max) cell.examples.push_back(example);
  }
  return encode_confusion(cells, classes, /*has_examples=*/true, layout);
}

std::string confusion_file(const std::vector<std::vector<double>>& matrix,
                           const ConfusionLayout& layout) {
  require_input(!matrix.empty(), "the matrix is empty; give a row for each class");
  ConfusionCells cells;
  for (std::size_t row = 0; row < matrix.size(); ++row) {
    require_input(matrix[row].size() == matrix.size(),
                  "the matrix is not square; give a row and a column for each class");
    for (std::size_t column = 0; column < matrix.size(); ++column) {
      const double count = matrix[row][column];
      require_input(std::isfinite(count), "a cell of the matrix is not finite; put 0 there");
      if (count != 0) cells[{row, column}].count = count;
    }
  }
  return encode_confusion(cells, matrix.size(), /*has_examples=*/false, layout);
}

std::string table_file(const std::vector<std::vector<std::string>>& rows, char delimiter) {
  std::string text;
  for (const std::vector<std::string>& row : rows) {
    for (const std::string& cell : row) {
      if (&cell != row.data()) text += delimiter;
      // A negative number begins as a formula does, and must stay a number.
      const bool is_negative = cell.starts_with('-') && store::parse_number<double>(cell) &&
                               store::trim(cell).size() == cell.size();
      text += is_negative ? cell : store::csv_text(cell);
    }
    // Readers skip a blank line, so a row's only cell is quoted if it is empty.
    text += row.size() == 1 && row.front().empty() ? "\"\"\r\n" : "\r\n";
  }
  return text;
}

std::string wav_file(std::span<const double> samples, std::int64_t sample_rate,
                     std::int64_t channels, double full_scale) {
  const std::int64_t count = std::ssize(samples);
  require_input(count > 0 && count < 2'000'000'000,
                "a WAV file holds 1 to 2 billion samples; give a number in that range");
  require_input(sample_rate > 0 && sample_rate <= 10'000'000,
                "samples need a sample_rate, such as 16000");
  require_input(channels > 0 && channels <= 64 && count % channels == 0,
                "sound has 1 to 64 channels of equal length; log one clip at a time");
  for (const double sample : samples) {
    require_input(std::isfinite(sample), "a sample is not finite; put 0 in its place");
    full_scale = std::max(full_scale, std::abs(sample));
  }
  std::string file = "RIFF";
  append_little_endian(file, 36 + (2 * count), 4);
  file += "WAVEfmt ";
  append_little_endian(file, 16, 4);  // The size of the format's description.
  append_little_endian(file, 1, 2);   // PCM.
  append_little_endian(file, channels, 2);
  append_little_endian(file, sample_rate, 4);
  append_little_endian(file, 2 * channels * sample_rate, 4);  // The bytes of a second.
  append_little_endian(file, 2 * channels, 2);                // The bytes of a frame.
  append_little_endian(file, 16, 2);                          // The bits of a sample.
  file += "data";
  append_little_endian(file, 2 * count, 4);
  for (const double sample : samples) {
    const std::int64_t level = sample == 0 ? 0 : std::lround(sample / full_scale * 32768);
    append_little_endian(file, std::min<std::int64_t>(level, 32767), 2);
  }
  return file;
}

}  // namespace waypost::agent
