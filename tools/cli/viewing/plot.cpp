// `waypost plot`: chooses the charts and their lines, and prints them as text or JSON.
// tools/query/downsampled_series.hpp reduces the points, and chart_text.hpp draws them.
#include <algorithm>
#include <map>
#include <set>

#include "store/base/text.hpp"
#include "store/index/resolve.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/terminal.hpp"
#include "tools/cli/viewing/chart_text.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/cli/viewing/follow.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {
namespace {

using Experiments = std::vector<store::Experiment>;

using SeriesOfEach = std::vector<std::vector<store::NamedSeries>>;

/// For each title, the series that each experiment has, lowest rank first.
using Charts = std::map<std::string, SeriesOfEach>;

class Plotter {
 public:
  Plotter(const PlotArguments& arguments, std::vector<std::string> patterns)
      : arguments_(&arguments), patterns_(std::move(patterns)) {}

  /// Prints the charts, unless they are the same as at the last call.
  void show(Experiments& experiments) {
    const std::vector<Charts::value_type> charts = choose_charts(experiments);
    // A metric that is missing is an error, except that a job which is followed may yet log it.
    if (!arguments_->follow && !unmatched_.empty()) return;
    const ChartShape shape = shape_for(charts.size(), experiments.size());
    const std::vector<std::string> names = store::distinct_labels(experiments);
    std::vector<std::vector<ChartLine>> lines(charts.size());
    std::vector<std::vector<Json>> traces(charts.size());
    for (std::size_t index = 0; index < experiments.size(); ++index) {
      for (std::size_t chart = 0; chart < charts.size(); ++chart)
        add_lines(experiments[index], names[index], charts[chart].second[index], shape,
                  lines[chart], traces[chart]);
      experiments[index].segments().close_files();
    }
    Json objects = Json::array();
    std::string text;
    for (std::size_t chart = 0; chart < charts.size(); ++chart) {
      std::ranges::move(traces[chart], std::back_inserter(objects));
      if (!arguments_->as_json)
        text += (text.empty() ? "" : "\n") + draw_chart(charts[chart].first, lines[chart], shape);
    }
    if (arguments_->as_json) text = store::dump(objects) + "\n";
    if (text == shown_) return;
    const bool redraws = arguments_->follow && !arguments_->as_json;
    if (redraws && is_screen()) {
      print("\x1b[H\x1b[J");
    } else if (redraws && !shown_.empty()) {
      print("\n");
    }
    print(text);
    shown_ = std::move(text);
  }

  /// Says on stderr what was not drawn, and returns whether everything that was asked for was
  /// drawn.
  [[nodiscard]] bool report_omissions() const {
    for (const std::string& message : unmatched_) print_error(message);
    if (left_out_ > 0)
      print_error(store::pluralize(left_out_, "more metric") + " can be chosen with -m");
    if (is_empty_ && patterns_.empty()) print_error("there is no metric to draw");
    return unmatched_.empty() && !is_empty_;
  }

 private:
  /// Returns the charts of the metric that `pattern` names, or else of those that its wildcards
  /// fit. Throws `invalid` for a name that is ambiguous.
  [[nodiscard]] Charts charts_for(const std::string& pattern, const SeriesOfEach& all) const {
    Charts charts;
    const auto add = [&](std::size_t experiment, const store::NamedSeries& series) {
      charts.try_emplace(series.name, all.size()).first->second[experiment].push_back(series);
    };
    store::SeriesLookup lookup(pattern);
    for (const auto& own : all) lookup.consider(own);
    if (lookup.is_known()) lookup.require();
    for (std::size_t index = 0; index < all.size(); ++index) {
      for (const store::NamedSeries* const series : lookup.find(all[index])) add(index, *series);
      if (lookup.is_known()) continue;
      for (const store::NamedSeries& series : all[index]) {
        const bool is_wanted = !patterns_.empty() || !store::is_system_metric(series.key);
        if (is_wanted && query::matches_pattern(pattern, label_of(series.key))) add(index, series);
      }
    }
    return charts;
  }

  [[nodiscard]] std::string describe_unmatched(const std::string& pattern,
                                               const SeriesOfEach& all) const {
    std::set<std::string> known;
    for (const auto& own : all) {
      for (const store::NamedSeries& series : own) known.insert(series.name);
    }
    const bool is_option = std::ranges::count(arguments_->metrics, pattern) > 0;
    return concat(is_option ? "there is no metric " : "there is no experiment or metric ",
                  store::in_quotes(pattern),
                  arguments_->rank ? concat(" at rank ", *arguments_->rank) : "",
                  store::suggestion_for(pattern, known));
  }

  std::vector<Charts::value_type> choose_charts(const Experiments& experiments) {
    SeriesOfEach all;
    for (const store::Experiment& experiment : experiments) {
      std::erase_if(all.emplace_back(store::named_series(experiment.history())),
                    [&](const store::NamedSeries& one) {
                      return arguments_->rank.value_or(one.key.rank) != one.key.rank;
                    });
    }
    std::vector<Charts::value_type> charts;
    std::set<std::string> titles;
    unmatched_.clear();
    for (const std::string& pattern :
         patterns_.empty() ? std::vector<std::string>{"*loss*", "*"} : patterns_) {
      const Charts found = charts_for(pattern, all);
      if (found.empty() && !patterns_.empty())
        unmatched_.push_back(describe_unmatched(pattern, all));
      for (const Charts::value_type& chart : found) {
        // `loss` and `rank1/loss` have one title, and are two charts.
        const bool has_rank = pattern.starts_with("rank") && pattern.ends_with("/" + chart.first);
        if (titles.insert(has_rank ? pattern : chart.first).second) charts.push_back(chart);
      }
    }
    const std::size_t unasked_max = arguments_->follow ? 2 : 4;
    left_out_ = 0;
    for (; patterns_.empty() && !arguments_->as_json && charts.size() > unasked_max; ++left_out_)
      charts.pop_back();
    is_empty_ = charts.empty();
    return charts;
  }

  [[nodiscard]] ChartShape shape_for(std::size_t charts, std::size_t lines) const {
    const std::size_t share = (screen_rows().value_or(1000) - 1) / std::max<std::size_t>(charts, 1);
    const std::size_t rows =
        std::clamp<std::size_t>(share - std::min(share, lines + 4), arguments_->follow ? 3 : 9, 17);
    return {.columns = std::max<std::size_t>(
                arguments_->width.value_or(screen_columns().value_or(100)), 20),
            .rows = arguments_->height.value_or(rows),
            .axis = arguments_->by_time ? query::Axis::time : query::Axis::step,
            .is_logarithmic = arguments_->is_logarithmic};
  }

  void add_lines(store::Experiment& experiment, const std::string& name,
                 std::span<const store::NamedSeries> ranks, const ChartShape& shape,
                 std::vector<ChartLine>& lines, std::vector<Json>& objects) const {
    if (ranks.empty()) lines.push_back({name, {.ordering = store::Ordering::point}, ""});
    for (const auto& [key, metric] :
         ranks.first(arguments_->per_rank || ranks.empty() ? ranks.size() : 1)) {
      const query::DownsampleRequest request{
          .key = key,
          .axis = shape.axis,
          .from = arguments_->from,
          .to = arguments_->to,
          .buckets = arguments_->as_json ? arguments_->width.value_or(1000) : 2 * shape.columns,
          .is_only_positive = shape.is_logarithmic};
      const query::DownsampledSeries downsampled = query::downsample(experiment, request);
      const Json last = store::last_value_of(downsampled.statistics, experiment.history());
      lines.push_back(
          {name + (arguments_->per_rank || key.rank != 0 ? concat(" rank ", key.rank) : ""),
           downsampled, rounded_cell_of(last), experiment.creation().created_ms});
      if (!arguments_->as_json) continue;
      objects.push_back(to_json(downsampled, request));
      objects.back().update({{"key", experiment.key()},
                             {"metric", metric},
                             {"last", last},
                             {"name", key.name},
                             {"context", store::text_or_null(key.context)},
                             {"rank", key.rank}});
    }
  }

  const PlotArguments* arguments_;
  std::vector<std::string> patterns_;
  /// A message for each pattern that fits nothing.
  std::vector<std::string> unmatched_;
  std::size_t left_out_ = 0;
  bool is_empty_ = false;
  std::string shown_;
};

}  // namespace

int plot(const std::string& store_path, const PlotArguments& arguments) {
  const std::size_t width = arguments.width.value_or(100);
  const std::size_t height = arguments.height.value_or(10);
  if (width < 20 || width > 10'000 || height < 2 || height > 500)
    throw UsageError("--width must be from 20 to 10000, and --height from 2 to 500");
  if (arguments.to && arguments.from > arguments.to)
    throw UsageError("--from must not be greater than --to");
  const store::Store store = existing_store(store_path);
  std::vector<Path> folders;
  std::vector<std::string> patterns = arguments.metrics;
  store::Resolver resolver(store);
  for (const std::string& word : arguments.words) {
    try {
      const Path folder = store.folder_of(resolver.resolve(word));
      if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    } catch (const Error& error) {
      if (folders.empty() || error.kind() != ErrorKind::not_found) throw;
      patterns.push_back(word);
    }
  }
  Plotter plotter(arguments, std::move(patterns));
  const int status = show_and_follow(folders, arguments.follow,
                                     [&](Experiments& experiments) { plotter.show(experiments); });
  return is_output_closed() || plotter.report_omissions() ? status : exit_failure;
}

}  // namespace waypost::cli
