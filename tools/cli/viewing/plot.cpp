// `waypost plot`: chooses the charts, and gives them as text, as JSON or as a figure.
// chart_lines.hpp makes their lines, and chart_text.hpp draws those in the terminal.
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <set>

#include "agent/os/python_command.hpp"
#include "agent/os/spawning.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/index/resolve.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/terminal.hpp"
#include "tools/cli/viewing/chart_lines.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/follow.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {
namespace {

using Experiments = std::vector<store::Experiment>;

/// For each title, the series that each experiment has, lowest rank first.
using Charts = std::map<std::string, SeriesOfEach>;

/// Has Matplotlib draw the lines. The file appears whole or not at all.
void write_figure(const Json& lines, const PlotArguments& arguments, const Experiments& sources) {
  const Path target = output_file(arguments.output);
  const store::TempFolder folder;
  store::write_synced(folder.path() / "lines",
                      store::dump({{"lines", lines},
                                   {"log", arguments.is_logarithmic},
                                   {"y_min", store::value_or_null(arguments.y_min)},
                                   {"y_max", store::value_or_null(arguments.y_max)}}));
  store::TempFile figure(target.parent_path());
  for (const store::Experiment& one : sources)
    figure.file().restrict_to(one.folder() / store::experiment_document);
  const std::vector<std::string> command = agent::python_command(
      "_figures.py", {folder.path() / "lines", figure.path(),
                      store::lower_case(target.extension().native()).substr(1)});
  pid_t pid = 0;
  int status = 0;
  if (agent::spawn(command, agent::environment_with({}), {-1, -1, STDERR_FILENO}, pid,
                   agent::SignalDelivery::same_group) != 0) {
    throw Error(
        ErrorKind::not_found,
        concat("cannot start ", command.front(), "; a figure needs Python with Matplotlib, ",
               "so put it on PATH as python3, or name it in WAYPOST_PYTHON"));
  }
  if (TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0)) != pid || status != 0)
    throw Error(ErrorKind::io, concat(target, " was not written"));
  figure.rename_to(target);
}

class Plotter {
 public:
  Plotter(const store::Store& store, const PlotArguments& arguments,
          std::vector<std::string> patterns)
      : store_(&store), arguments_(&arguments), patterns_(std::move(patterns)) {}

  /// Prints the charts, unless they are the same as at the last call.
  void show(Experiments& experiments) {
    const std::vector<Charts::value_type> charts = choose_charts(experiments);
    // A metric that is missing is an error, except that a job which is followed may yet log it.
    if (!arguments_->follow && !unmatched_.empty()) return;
    const std::optional<query::Comparison> groups = groups_of(experiments);
    ChartShape shape =
        shape_for(charts.size(), groups ? groups->groups.size() : experiments.size());
    const std::vector<std::string> labels =
        groups ? std::vector<std::string>() : store::distinct_labels(experiments);
    Json objects = Json::array();
    std::string text;
    for (const auto& [title, series] : charts) {
      const ChartLines lines =
          groups ? lines_of_groups(experiments, *groups, series, *arguments_, shape)
                 : lines_of_experiments(experiments, labels, series, *arguments_, shape);
      std::ranges::copy_if(lines.objects, std::back_inserter(objects), &Json::is_object);
      shape.x_name = lines.x_name;
      if (!arguments_->wants_data())
        text += (text.empty() ? "" : "\n") + draw_chart(title, lines.drawn, shape);
    }
    is_empty_ = charts.empty() || (arguments_->wants_data() && objects.empty());
    if (!arguments_->output.empty() && !is_empty_) write_figure(objects, *arguments_, experiments);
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
    if (is_empty_ && unmatched_.empty()) print_error("there is no metric to draw");
    return unmatched_.empty() && !is_empty_;
  }

 private:
  [[nodiscard]] bool joins_curves() const {
    return !arguments_->group_by.empty() || arguments_->x != "step";
  }

  /// On another axis than the steps, each experiment is a group of one.
  [[nodiscard]] std::optional<query::Comparison> groups_of(const Experiments& experiments) const {
    if (!joins_curves()) return std::nullopt;
    query::ComparisonRequest request{.group_by = split_at_commas(arguments_->group_by)};
    for (const store::Experiment& one : experiments) request.keys.push_back(one.key());
    return compare_as_typed(*store_, request);
  }

  /// Throws for a metric that is given as the axis, and that no experiment has.
  void require_axis(const SeriesOfEach& all) const {
    const std::string& x = arguments_->x;
    if (x == "step" || x == "epoch" || x == "time" || arguments_->follow) return;
    store::SeriesLookup lookup(x.substr(x.starts_with("metric:") ? x.find(':') + 1 : 0));
    for (const auto& own : all) lookup.consider(own);
    lookup.require();
  }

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
    require_axis(all);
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
            .is_logarithmic = arguments_->is_logarithmic,
            .y_min = arguments_->y_min,
            .y_max = arguments_->y_max};
  }

  const store::Store* store_;
  const PlotArguments* arguments_;
  std::vector<std::string> patterns_;
  /// A message for each pattern that fits nothing.
  std::vector<std::string> unmatched_;
  std::size_t left_out_ = 0;
  bool is_empty_ = false;
  std::string shown_;
};

void check_options(const PlotArguments& arguments) {
  const std::size_t width = arguments.width.value_or(100);
  const std::size_t height = arguments.height.value_or(10);
  if (width < 20 || width > 10'000 || height < 2 || height > 500)
    throw UsageError("--width must be from 20 to 10000, and --height from 2 to 500");
  if (arguments.to && arguments.from > arguments.to)
    throw UsageError("--from must not be greater than --to");
  if (arguments.y_min && arguments.y_max && arguments.y_min >= arguments.y_max)
    throw UsageError("--y-min must be less than --y-max");
  if (arguments.is_logarithmic &&
      std::min(arguments.y_min.value_or(1), arguments.y_max.value_or(1)) <= 0)
    throw UsageError("with --log, --y-min and --y-max must be above 0");
  const std::string ending = store::lower_case(Path(arguments.output).extension().native());
  if (!arguments.output.empty() && ending != ".pdf" && ending != ".svg" && ending != ".png")
    throw UsageError("the name of a figure must end in .pdf, .svg or .png");
}

}  // namespace

int plot(const std::string& store_path, const PlotArguments& arguments) {
  check_options(arguments);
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
  Plotter plotter(store, arguments, std::move(patterns));
  const int status = show_and_follow(folders, arguments.follow,
                                     [&](Experiments& experiments) { plotter.show(experiments); });
  return is_output_closed() || plotter.report_omissions() ? status : exit_failure;
}

}  // namespace waypost::cli
