#include "tools/query/downsampled_series.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

namespace waypost::query {
namespace {

using Limits = std::numeric_limits<std::int64_t>;

/// Maps a position on the axis to its bucket. A position beyond an end goes into the bucket there.
class BucketGrid {
 public:
  BucketGrid(std::int64_t first, std::int64_t last, std::size_t count)
      : first_(static_cast<double>(first)),
        scale_(static_cast<double>(count) /
               (std::max(static_cast<double>(last) - first_, 0.0) + 1)),
        count_(count) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t index_of(std::int64_t position) const {
    const double index = (static_cast<double>(position) - first_) * scale_;
    return static_cast<std::size_t>(static_cast<int>(std::clamp(index, 0.0, last_index_)));
  }

 private:
  double first_;
  double scale_;
  std::size_t count_;
  double last_index_ = static_cast<double>(count_ - 1);
};

Sample sample_at(const store::PointBlock& block, std::size_t row) {
  return {block.steps[row],
          block.times[row],
          block.values[row],
          block.epoch,
          {block.attempt, block.records[row]}};
}

/// Collects the finite points of one line, which may come in any order.
class Reducer {
 public:
  Reducer(const BucketGrid& grid, Axis axis) : axis_(axis), buckets_(grid.count()) {}

  void add(std::size_t index, const Sample& sample) {
    if (++count_ <= 2 * buckets_.size()) all_points_.push_back(sample);
    Bucket& bucket = buckets_[index];
    consider(bucket, sample);
    bucket.sum += sample.value;
    ++bucket.count;
  }

  /// Adds a block that lies in one bucket and in the order of the axis, at a fifth of the cost of
  /// `add`. Returns false, and adds nothing, if a value is not finite or not above `floor`, or if
  /// the line may still be kept whole.
  bool try_add(std::size_t index, const store::PointBlock& block, double floor) {
    const std::span<const double> values = block.values;
    if (count_ + values.size() <= 2 * buckets_.size()) return false;
    double sum = 0;
    double lowest = values.front();
    double highest = lowest;
    for (const double value : values) {
      sum += value;
      lowest = std::min(lowest, value);
      highest = std::max(highest, value);
    }
    if (!std::isfinite(sum) || lowest <= floor) return false;
    Bucket& bucket = buckets_[index];
    const auto first_with = [&](double value) {
      return sample_at(block,
                       static_cast<std::size_t>(std::ranges::find(values, value) - values.begin()));
    };
    consider(bucket, sample_at(block, 0));
    bucket.count += values.size();
    if (lowest < bucket.lowest.value) bucket.lowest = first_with(lowest);
    if (highest > bucket.highest.value) bucket.highest = first_with(highest);
    consider(bucket, sample_at(block, values.size() - 1));
    bucket.sum += sum;
    count_ += values.size();
    return true;
  }

  Line finish() {
    Line line{.count = count_};
    if (all_points_.size() == count_) {
      line.samples = std::move(all_points_);
      std::ranges::stable_sort(line.samples, {},
                               [this](const Sample& one) { return sort_key(one); });
      return line;
    }
    for (const Bucket& bucket : buckets_) {
      if (bucket.count == 0) continue;
      std::array kept{bucket.first, bucket.lowest, bucket.highest, bucket.last};
      if (sort_key(kept[2]) < sort_key(kept[1])) std::swap(kept[1], kept[2]);
      const auto are_same = [](const Sample& left, const Sample& right) {
        return left.step == right.step && left.time_ms == right.time_ms &&
               left.value == right.value;
      };
      std::ranges::unique_copy(kept, std::back_inserter(line.samples), are_same);
      // The sum of huge values may have overflowed.
      const double mean = bucket.sum / static_cast<double>(bucket.count);
      line.means.resize(line.samples.size(),
                        std::fmax(bucket.lowest.value, std::fmin(mean, bucket.highest.value)));
    }
    return line;
  }

 private:
  struct Bucket {
    Sample first;
    Sample lowest;
    Sample highest;
    Sample last;
    double sum = 0;
    std::uint64_t count = 0;
  };

  [[nodiscard]] std::tuple<std::int64_t, std::size_t, std::int64_t> sort_key(
      const Sample& sample) const {
    return {sample.on(axis_), sample.logged.first, sample.logged.second};
  }

  void consider(Bucket& bucket, const Sample& sample) const {
    if (bucket.count == 0) bucket.first = bucket.lowest = bucket.highest = bucket.last = sample;
    if (sample.value < bucket.lowest.value) bucket.lowest = sample;
    if (sample.value > bucket.highest.value) bucket.highest = sample;
    if (sort_key(sample) < sort_key(bucket.first)) bucket.first = sample;
    if (sort_key(sample) >= sort_key(bucket.last)) bucket.last = sample;
  }

  Axis axis_;
  std::vector<Bucket> buckets_;
  /// The first points. They are all of them if the line turns out to be short.
  std::vector<Sample> all_points_;
  std::uint64_t count_ = 0;
};

/// Finds the axis' range from the frames' headers, so that the points need only one pass.
BucketGrid grid_for(const store::History& history, std::span<const store::ChunkRef> chunks,
                    const DownsampleRequest& request) {
  std::int64_t first = Limits::max();
  std::int64_t last = Limits::min();
  std::int64_t count = 0;
  for (const store::ChunkRef& chunk : chunks) {
    const store::Frame& frame = *chunk.frame;
    count += static_cast<std::int64_t>(frame.count);
    if (request.axis == Axis::time) {
      first = std::min({first, history.attempts[chunk.attempt].start_ms, frame.time_last_ms});
      last = std::max(last, frame.time_last_ms);
    } else if ((frame.schema.flags & store::has_step) != 0) {
      first = std::min(first, frame.step_min);
      last = std::max(last, frame.step_max);
    }
  }
  if (first > last) std::tie(first, last) = std::pair(0, count - 1);
  return {std::max(first, request.from.value_or(first)), std::min(last, request.to.value_or(last)),
          request.buckets};
}

/// Cuts each block at the buckets' edges, and passes the parts to the line that they belong to.
class Downsampler {
 public:
  Downsampler(const DownsampleRequest& request, const BucketGrid& grid, store::Ordering ordering)
      : request_(&request),
        grid_(grid),
        shown_(grid, request.axis),
        result_{.ordering = ordering} {}

  void add(const store::PointBlock& block) {
    if (block.is_hidden && !request_->has_replaced) return;
    if (block.is_hidden && (!hidden_ || hidden_attempt_ != block.attempt)) {
      close_hidden();
      hidden_.emplace(grid_, request_->axis);
      hidden_attempt_ = block.attempt;
    }
    const std::span<const std::int64_t> positions =
        request_->axis == Axis::step ? block.steps : block.times;
    const std::int64_t from = request_->from.value_or(Limits::min());
    const std::int64_t to = request_->to.value_or(Limits::max());
    const bool is_in_order = std::ranges::is_sorted(positions);
    for (std::size_t row = 0, count = 1; row < positions.size(); row += std::exchange(count, 1)) {
      if (positions[row] < from || positions[row] > to) continue;
      const std::size_t index = grid_.index_of(positions[row]);
      if (is_in_order) {
        const std::span<const std::int64_t> rest = positions.subspan(row);
        const auto shares_bucket = [&](std::int64_t position) {
          return position <= to && grid_.index_of(position) == index;
        };
        count = static_cast<std::size_t>(std::ranges::partition_point(rest, shares_bucket) -
                                         rest.begin());
      }
      store::PointBlock part = block;
      for (auto* const column : {&part.records, &part.steps, &part.times})
        *column = column->subspan(row, count);
      part.values = part.values.subspan(row, count);
      if (!part.is_hidden) result_.statistics.add(part);
      if (!part.has(store::is_text)) add_to_bucket(index, part);
    }
  }

  DownsampledSeries finish() {
    close_hidden();
    result_.line = shown_.finish();
    for (const auto& [index, sample] : non_finite_) result_.non_finite.samples.push_back(sample);
    return std::move(result_);
  }

 private:
  void add_to_bucket(std::size_t index, const store::PointBlock& block) {
    const bool is_hidden = block.is_hidden;
    Reducer& reducer = is_hidden ? *hidden_ : shown_;
    const double floor = request_->is_only_positive ? 0 : -std::numeric_limits<double>::infinity();
    if (reducer.try_add(index, block, floor)) return;
    for (std::size_t row = 0; row < block.values.size(); ++row) {
      const Sample sample = sample_at(block, row);
      if (std::isfinite(sample.value) && sample.value > floor) {
        reducer.add(index, sample);
      } else if (!is_hidden) {
        add_undrawable(index, sample);
      }
    }
  }

  void add_undrawable(std::size_t index, const Sample& sample) {
    const bool is_finite = std::isfinite(sample.value);
    ++(is_finite ? result_.not_positive_count : result_.non_finite.count);
    if (!is_finite) non_finite_.try_emplace(index, sample);
  }

  void close_hidden() {
    Line line = hidden_ ? hidden_->finish() : Line();
    if (line.count > 0) result_.replaced.push_back(std::move(line));
  }

  const DownsampleRequest* request_;
  BucketGrid grid_;
  Reducer shown_;
  std::optional<Reducer> hidden_;
  std::size_t hidden_attempt_ = 0;
  std::map<std::size_t, Sample> non_finite_;
  DownsampledSeries result_;
};

bool reads_times(const DownsampleRequest& request) {
  return request.has_times || request.axis == Axis::time;
}

Json columns_of(const Line& line, const DownsampleRequest& request, store::Ordering ordering) {
  Json::array_t steps;
  Json::array_t epochs;
  Json::array_t times;
  Json::array_t values;
  for (const Sample& sample : line.samples) {
    steps.emplace_back(sample.step);
    epochs.emplace_back(sample.epoch);
    times.emplace_back(sample.time_ms);
    values.push_back(store::number_or_word(sample.value));
  }
  Json columns{{"count", line.count}, {"step", std::move(steps)}, {"value", std::move(values)}};
  if (ordering == store::Ordering::epoch) columns["epoch"] = std::move(epochs);
  if (reads_times(request)) columns["time"] = std::move(times);
  if (!line.means.empty()) columns["mean"] = line.means;
  return columns;
}

/// Turns a range of epochs into the numbers of the points that lie in it.
void number_epochs(store::Experiment& experiment, DownsampleRequest& request) {
  std::int64_t before = 0;
  std::int64_t through = 0;
  store::OrderedPoints points(experiment.cursor(request.key));
  while (const store::Point* const point = points.next()) {
    if (request.from && point->epoch < static_cast<double>(*request.from)) ++before;
    if (!request.to || point->epoch <= static_cast<double>(*request.to)) ++through;
  }
  request.from = before;
  request.to = through - 1;
}

}  // namespace

DownsampledSeries downsample(store::Experiment& experiment, DownsampleRequest request) {
  const auto series = experiment.history().series.find(request.key);
  if (series == experiment.history().series.end()) return {};
  const std::vector<store::ChunkRef>& chunks = series->second;
  const store::Ordering ordering = store::ordering_of(chunks);
  if (ordering == store::Ordering::epoch && request.axis == Axis::step)
    number_epochs(experiment, request);
  Downsampler downsampler(request, grid_for(experiment.history(), chunks, request), ordering);
  const auto is_out_of_range = [&](const store::ChunkRef& chunk) {
    const store::Frame& frame = *chunk.frame;
    return request.axis == Axis::step && (frame.step_max < request.from.value_or(Limits::min()) ||
                                          frame.step_min > request.to.value_or(Limits::max()));
  };
  store::for_each_block_with_steps(
      experiment, request.key,
      reads_times(request) ? store::Times::decoded : store::Times::left_out, is_out_of_range,
      [&](const store::PointBlock& block) { downsampler.add(block); });
  return downsampler.finish();
}

Json to_json(const DownsampledSeries& series, const DownsampleRequest& request) {
  Json json = columns_of(series.line, request, series.ordering);
  json["has_steps"] = series.ordering == store::Ordering::step;
  json["not_positive"] = series.not_positive_count;
  json["non_finite"] = columns_of(series.non_finite, request, series.ordering);
  Json& replaced = json["replaced"] = Json::array();
  for (const Line& line : series.replaced)
    replaced.push_back(columns_of(line, request, series.ordering));
  return json;
}

}  // namespace waypost::query
