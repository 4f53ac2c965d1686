#include <algorithm>
#include <set>

#include "store/metadata.hpp"
#include "store/text.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/terminal.hpp"
#include "tools/cli/viewing/chart_text.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/cli/viewing/following.hpp"
#include "tools/query/field.hpp"

namespace waypost::cli {
namespace {

using Experiments = std::vector<store::Experiment>;

class Plotter {
 public:
  Plotter(const PlotArguments& arguments, std::vector<std::string> patterns)
      : arguments_(&arguments), patterns_(std::move(patterns)) {}

  void show(Experiments& experiments) {
    const std::vector<std::string> labels = choose_metrics(experiments);
    const ChartShape shape = shape_for(labels.size(), experiments.size());
    store::Json objects = store::Json::array();
    std::string text;
    for (const std::string& label : labels) {
      std::vector<ChartLine> lines;
      for (store::Experiment& experiment : experiments)
        add_lines(experiment, label, shape, lines, objects);
      if (!arguments_->as_json)
        text += (text.empty() ? "" : "\n") + draw_chart(label, lines, shape);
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

  /// Says what was not drawn, and returns whether all that was asked for was.
  [[nodiscard]] bool conclude() const {
    for (const std::string& pattern : unmatched_)
      complain(
          store::in_quotes(pattern) +
          " is no experiment, and no metric of these; `waypost ls` and `waypost show` list them");
    if (left_out_ > 0)
      complain(store::count_of(left_out_, "more metric") + " can be chosen with -m");
    if (is_empty_ && patterns_.empty()) complain("there is no metric to draw");
    return unmatched_.empty() && !is_empty_;
  }

 private:
  std::vector<std::string> choose_metrics(const Experiments& experiments) {
    std::set<std::pair<std::string, std::string>> known;
    for (const store::Experiment& experiment : experiments) {
      for (const auto& [key, pieces] : experiment.history().series) {
        if (arguments_->rank.value_or(key.rank) == key.rank)
          known.emplace(query::label_of(key), key.name);
      }
    }
    std::vector<std::string> labels;
    unmatched_.clear();
    for (const std::string& pattern :
         patterns_.empty() ? std::vector<std::string>{"*loss*", "*"} : patterns_) {
      bool is_matched = patterns_.empty();
      for (const auto& [label, name] : known) {
        if (!query::matches_pattern(pattern, label) && name != pattern) continue;
        is_matched = true;
        const bool is_wanted = !patterns_.empty() || !name.starts_with("sys.");
        if (is_wanted && std::ranges::count(labels, label) == 0) labels.push_back(label);
      }
      if (!is_matched) unmatched_.push_back(pattern);
    }
    const std::size_t unasked_max = arguments_->follow ? 2 : 4;
    const std::size_t kept = patterns_.empty() && !arguments_->as_json
                                 ? std::min(labels.size(), unasked_max)
                                 : labels.size();
    left_out_ = labels.size() - kept;
    labels.resize(kept);
    is_empty_ = labels.empty();
    return labels;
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

  void add_lines(store::Experiment& experiment, const std::string& label, const ChartShape& shape,
                 std::vector<ChartLine>& lines, store::Json& objects) const {
    const std::string name = store::Metadata(experiment.history()).name;
    std::optional<int> rank = arguments_->rank;
    for (const auto& [key, pieces] : experiment.history().series) {
      if (query::label_of(key) != label || rank.value_or(key.rank) != key.rank) continue;
      if (!arguments_->per_rank) rank = key.rank;
      const query::TraceRequest request{
          .key = key,
          .axis = shape.axis,
          .from = arguments_->from,
          .to = arguments_->to,
          .buckets = arguments_->as_json ? arguments_->width.value_or(1000) : 2 * shape.columns,
          .is_only_positive = shape.is_logarithmic};
      lines.push_back(
          {(name.empty() ? experiment.key().substr(0, 8) : name) +
               (arguments_->per_rank || key.rank != 0 ? store::concat(" rank ", key.rank) : ""),
           query::trace(experiment, request), experiment.origin().created_ms});
      if (!arguments_->as_json) continue;
      objects.push_back(to_json(lines.back().trace, request));
      objects.back().update({{"key", experiment.key()},
                             {"name", key.name},
                             {"context", store::text_or_null(key.context)},
                             {"rank", key.rank}});
    }
  }

  const PlotArguments* arguments_;
  std::vector<std::string> patterns_;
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
    throw UsageError("--width goes from 20 to 10000, and --height from 2 to 500");
  if (arguments.to && arguments.from > arguments.to) throw UsageError("--from is past --to");
  const store::Store store = existing_store(store_path);
  std::vector<store::Path> folders;
  std::vector<std::string> patterns = arguments.metrics;
  for (const std::string& word : arguments.words) {
    try {
      const store::Path folder = folders_of(store, {word}).front();
      if (std::ranges::count(folders, folder) == 0) folders.push_back(folder);
    } catch (const Error& error) {
      if (folders.empty() || error.kind() != ErrorKind::not_found) throw;
      patterns.push_back(word);
    }
  }
  Plotter plotter(arguments, std::move(patterns));
  const int status = show_and_follow(folders, arguments.follow,
                                     [&](Experiments& experiments) { plotter.show(experiments); });
  return is_output_closed() || plotter.conclude() ? status : not_done;
}

}  // namespace waypost::cli
