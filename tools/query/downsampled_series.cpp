#include "tools/query/downsampled_series.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>

namespace waypost::query {
namespace {

using store::Json;
using Limits = std::numeric_limits<std::int64_t>;

/// From a place on the axis to its bucket. What lies beyond an end goes into the bucket there.
class BucketGrid {
 public:
  BucketGrid(std::int64_t first, std::int64_t last, std::size_t count)
      : first_(static_cast<double>(first)),
        scale_(static_cast<double>(count) /
               (std::max(static_cast<double>(last) - first_, 0.0) + 1)),
        count_(count) {}

  [[nodiscard]] std::size_t count() const { return count_; }
  [[nodiscard]] std::size_t index_of(std::int64_t place) const {
    const double index = (static_cast<double>(place) - first_) * scale_;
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

class Reducer {
 public:
  Reducer(const BucketGrid& grid, Axis axis) : axis_(axis), buckets_(grid.count()) {}

  void add(std::size_t index, const Sample& sample) {
    if (++count_ <= 2 * buckets_.size()) whole_.push_back(sample);
    Bucket& bucket = buckets_[index];
    consider(bucket, sample);
    bucket.sum += sample.value;
    ++bucket.count;
  }

  /// The same for many at once, in the order of the axis, at a fifth of the cost. Returns false,
  /// having added none, unless all are finite and above `floor`, and are too many to be kept.
  bool try_add(std::size_t index, const store::PointBlock& stretch, double floor) {
    const std::span<const double> values = stretch.values;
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
      return sample_at(stretch,
                       static_cast<std::size_t>(std::ranges::find(values, value) - values.begin()));
    };
    consider(bucket, sample_at(stretch, 0));
    bucket.count += values.size();
    if (lowest < bucket.lowest.value) bucket.lowest = first_with(lowest);
    if (highest > bucket.highest.value) bucket.highest = first_with(highest);
    consider(bucket, sample_at(stretch, values.size() - 1));
    bucket.sum += sum;
    count_ += values.size();
    return true;
  }

  Line finish() {
    Line line{.count = count_};
    if (whole_.size() == count_) {
      line.samples = std::move(whole_);
      std::ranges::stable_sort(line.samples, {},
                               [this](const Sample& one) { return place_of(one); });
      return line;
    }
    for (const Bucket& bucket : buckets_) {
      if (bucket.count == 0) continue;
      std::array kept{bucket.first, bucket.lowest, bucket.highest, bucket.last};
      if (place_of(kept[2]) < place_of(kept[1])) std::swap(kept[1], kept[2]);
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

  [[nodiscard]] std::tuple<std::int64_t, std::size_t, std::int64_t> place_of(
      const Sample& sample) const {
    return {sample.on(axis_), sample.logged.first, sample.logged.second};
  }

  void consider(Bucket& bucket, const Sample& sample) const {
    if (bucket.count == 0) bucket.first = bucket.lowest = bucket.highest = bucket.last = sample;
    if (sample.value < bucket.lowest.value) bucket.lowest = sample;
    if (sample.value > bucket.highest.value) bucket.highest = sample;
    if (place_of(sample) < place_of(bucket.first)) bucket.first = sample;
    if (place_of(sample) >= place_of(bucket.last)) bucket.last = sample;
  }

  Axis axis_;
  std::vector<Bucket> buckets_;
  /// All of the points, as long as they are few.
  std::vector<Sample> whole_;
  std::uint64_t count_ = 0;
};

bool has_numbered_steps(const store::ChunkRef& piece) {
  return (piece.frame->layout.flags & store::has_step) != 0;
}

BucketGrid grid_for(const store::History& history, std::span<const store::ChunkRef> pieces,
                    const TraceRequest& request) {
  std::int64_t first = Limits::max();
  std::int64_t last = Limits::min();
  std::int64_t count = 0;
  for (const store::ChunkRef& piece : pieces) {
    const store::Frame& frame = *piece.frame;
    count += static_cast<std::int64_t>(frame.count);
    if (request.axis == Axis::time) {
      first = std::min({first, history.attempts[piece.attempt].start_ms, frame.time_last_ms});
      last = std::max(last, frame.time_last_ms);
    } else if (has_numbered_steps(piece)) {
      first = std::min(first, frame.step_min);
      last = std::max(last, frame.step_max);
    }
  }
  if (first > last) std::tie(first, last) = std::pair(0, count - 1);
  return {std::max(first, request.from.value_or(first)), std::min(last, request.to.value_or(last)),
          request.buckets};
}

class Tracer {
 public:
  Tracer(const TraceRequest& request, const BucketGrid& grid, store::Ordering ordering)
      : request_(&request), grid_(grid), shown_(grid, request.axis), trace_{.ordering = ordering} {}

  void add(const store::PointBlock& block) {
    if (block.is_hidden && !request_->has_replaced) return;
    if (block.is_hidden && (!hidden_ || hidden_attempt_ != block.attempt)) {
      close_hidden();
      hidden_.emplace(grid_, request_->axis);
      hidden_attempt_ = block.attempt;
    }
    const std::span<const std::int64_t> places =
        request_->axis == Axis::step ? block.steps : block.times;
    const std::int64_t from = request_->from.value_or(Limits::min());
    const std::int64_t to = request_->to.value_or(Limits::max());
    const bool is_in_order = std::ranges::is_sorted(places);
    for (std::size_t row = 0, count = 1; row < places.size(); row += std::exchange(count, 1)) {
      if (places[row] < from || places[row] > to) continue;
      const std::size_t index = grid_.index_of(places[row]);
      if (is_in_order) {
        const std::span<const std::int64_t> rest = places.subspan(row);
        const auto shares_bucket = [&](std::int64_t place) {
          return place <= to && grid_.index_of(place) == index;
        };
        count = static_cast<std::size_t>(std::ranges::partition_point(rest, shares_bucket) -
                                         rest.begin());
      }
      store::PointBlock part = block;
      for (auto* const column : {&part.records, &part.steps, &part.times})
        *column = column->subspan(row, count);
      part.values = part.values.subspan(row, count);
      if (!part.is_hidden) trace_.statistics.add(part);
      if (!part.has(store::is_text)) add_stretch(index, part);
    }
  }

  DownsampledSeries finish() {
    close_hidden();
    trace_.line = shown_.finish();
    for (const auto& [index, sample] : non_finite_) trace_.non_finite.push_back(sample);
    return std::move(trace_);
  }

 private:
  void add_stretch(std::size_t index, const store::PointBlock& stretch) {
    const bool is_hidden = stretch.is_hidden;
    Reducer& reducer = is_hidden ? *hidden_ : shown_;
    const double floor = request_->is_only_positive ? 0 : -std::numeric_limits<double>::infinity();
    if (reducer.try_add(index, stretch, floor)) return;
    for (std::size_t row = 0; row < stretch.values.size(); ++row) {
      const Sample sample = sample_at(stretch, row);
      if (std::isfinite(sample.value) && sample.value > floor) {
        reducer.add(index, sample);
      } else if (!is_hidden) {
        add_undrawable(index, sample);
      }
    }
  }

  void add_undrawable(std::size_t index, const Sample& sample) {
    const bool is_finite = std::isfinite(sample.value);
    ++(is_finite ? trace_.not_positive_count : trace_.non_finite_count);
    if (!is_finite) non_finite_.try_emplace(index, sample);
  }

  void close_hidden() {
    Line line = hidden_ ? hidden_->finish() : Line();
    if (line.count > 0) trace_.replaced.push_back(std::move(line));
  }

  const TraceRequest* request_;
  BucketGrid grid_;
  Reducer shown_;
  std::optional<Reducer> hidden_;
  std::size_t hidden_attempt_ = 0;
  std::map<std::size_t, Sample> non_finite_;
  DownsampledSeries trace_;
};

bool reads_times(const TraceRequest& request) {
  return request.has_times || request.axis == Axis::time;
}

Json columns_of(std::span<const Sample> samples, std::uint64_t count, const TraceRequest& request,
                store::Ordering ordering) {
  Json::array_t steps;
  Json::array_t epochs;
  Json::array_t times;
  Json::array_t values;
  for (const Sample& sample : samples) {
    steps.emplace_back(sample.step);
    epochs.emplace_back(sample.epoch);
    times.emplace_back(sample.time_ms);
    values.push_back(store::number_or_word(sample.value));
  }
  Json columns{{"count", count}, {"step", std::move(steps)}, {"value", std::move(values)}};
  if (ordering == store::Ordering::epoch) columns["epoch"] = std::move(epochs);
  if (reads_times(request)) columns["time"] = std::move(times);
  return columns;
}

Json columns_of(const Line& line, const TraceRequest& request, store::Ordering ordering) {
  Json columns = columns_of(line.samples, line.count, request, ordering);
  if (!line.means.empty()) columns["mean"] = line.means;
  return columns;
}

/// Turns a range of epochs into the numbers of the points that lie in it.
void number_epochs(store::Experiment& experiment, TraceRequest& request) {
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

DownsampledSeries trace(store::Experiment& experiment, TraceRequest request) {
  const auto series = experiment.history().series.find(request.key);
  if (series == experiment.history().series.end()) return {};
  const std::vector<store::ChunkRef>& pieces = series->second;
  const store::Ordering ordering = store::ordering_of(pieces);
  if (ordering == store::Ordering::epoch && request.axis == Axis::step)
    number_epochs(experiment, request);
  Tracer tracer(request, grid_for(experiment.history(), pieces, request), ordering);
  const auto is_out_of_range = [&](const store::ChunkRef& piece) {
    const store::Frame& frame = *piece.frame;
    return request.axis == Axis::step && (frame.step_max < request.from.value_or(Limits::min()) ||
                                          frame.step_min > request.to.value_or(Limits::max()));
  };
  store::for_each_block_with_steps(
      experiment, request.key,
      reads_times(request) ? store::Times::decoded : store::Times::left_out, is_out_of_range,
      [&](const store::PointBlock& block) { tracer.add(block); });
  return tracer.finish();
}

Json to_json(const DownsampledSeries& trace, const TraceRequest& request) {
  Json json = columns_of(trace.line, request, trace.ordering);
  json["has_steps"] = trace.ordering == store::Ordering::step;
  json["not_positive"] = trace.not_positive_count;
  json["non_finite"] =
      columns_of(trace.non_finite, trace.non_finite_count, request, trace.ordering);
  Json& replaced = json["replaced"] = Json::array();
  for (const Line& line : trace.replaced)
    replaced.push_back(columns_of(line, request, trace.ordering));
  return json;
}

}  // namespace waypost::query
