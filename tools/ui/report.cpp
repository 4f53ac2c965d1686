#include "tools/ui/report.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "store/base/clock.hpp"
#include "store/base/limits.hpp"
#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/outbound/anonymizer.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/series_order.hpp"
#include "tools/query/compare/curves.hpp"
#include "tools/query/compare/groups.hpp"
#include "tools/query/console.hpp"
#include "tools/query/description.hpp"
#include "tools/query/downsampled_series.hpp"
#include "tools/query/upload_annotator.hpp"
#include "tools/ui/page.hpp"
#include "tools/ui/pictures.hpp"
#include "uploader/plan/outgoing_files.hpp"

namespace waypost::ui {
namespace {

/// The budget for all of the files that a report draws or plays. Other files are only listed.
constexpr std::uint64_t file_bytes_max = 32 * store::mebibyte;
constexpr std::size_t reported_output_bytes = 128 * store::kibibyte;
constexpr std::size_t reported_curve_buckets = 300;

/// Whether the page shows a file that is no picture. assets/media/kinds.js has the same list.
bool is_rich_data(const store::FileAttributes& label) {
  constexpr std::array<std::string_view, 7> types{
      "histogram3d", "confusion-matrix", "curve", "text-sample", "audio", "video", "dataframe"};
  return std::ranges::count(types, label.type) > 0 || label.name.ends_with(".csv") ||
         label.name.ends_with(".tsv");
}

/// Replaces the folders of absolute paths, which name people and projects, by numbers. Each folder
/// has a number of its own, so that parameters which differ still do.
class FolderMasks {
 public:
  std::string masked(std::string_view text) {
    // The match leaves out a last part that has an extension, and so is a file's name.
    static constinit const store::Regex folder = R"((?x) (?<![\w/.<*~}-]) (?<!:(?=//))
        (?= ~?/ [^\s/"'<>,;:=|()\[\]]++ / )
        ~? (?: / (?! [^\s/"'<>,;:=|()\[\]]+ \. \w{1,12} (?![^\s"'<>,;:=|()\[\]]) ) [^\s/"'<>,;:=|()\[\]]++ )++)";
    std::string result;
    std::size_t copied = 0;
    folder.for_each(text, [&](const store::RegexMatch& match) {
      const auto known = numbers_.try_emplace(std::string(match[0]), numbers_.size() + 1).first;
      result += concat(text.substr(copied, match.start() - copied), "/folder", known->second);
      copied = match.end();
    });
    return result.append(text.substr(copied));
  }

 private:
  std::map<std::string, std::size_t> numbers_;
};

/// Writes one experiment of a report, with its secrets masked, and its names too if that is asked.
class ReportedExperiment {
 public:
  ReportedExperiment(const Path& folder, const ReportOptions& options, FolderMasks& folders,
                     std::vector<std::string>& problems)
      : experiment_(folder),
        options_(options),
        filter_(uploader::outbound_filter_for(experiment_, options.sends_secrets)),
        folders_(&folders),
        problems_(&problems) {
    if (options.anonymizes) anonymizer_.emplace(experiment_);
    filter_.mask_all_of(experiment_);
  }

  void write(std::uint64_t file_bytes, const query::TextSink& sink) {
    sink(R"({"traces":[)");
    std::string_view separator;
    for (const auto& [key, pieces] : experiment_.history().series)
      sink(concat(std::exchange(separator, ","), store::dump(trace_of(key))));
    const store::Summary summary = query::annotated_summary(
        experiment_, store::Metadata(experiment_.history()), store::ScanDepth::chunks);
    sink(concat(R"(],"summary":)", dump(without_places(summary_for_page(summary))),
                R"(,"description":)",
                dump(without_places(query::describe(experiment_, store::ScanDepth::chunks)))));
    const auto write_unless_damaged = [&](std::string_view name, const auto& make) {
      try {
        sink(concat(",\"", name, "\":", make()));
      } catch (const Error& error) {
        if (error.kind() != ErrorKind::damaged) throw;
        problems_->emplace_back(error.what());
      }
    };
    write_unless_damaged(
        "output", [&] { return dump(query::recent_output(experiment_, reported_output_bytes)); });
    write_unless_damaged("files", [&] { return store::dump(files(file_bytes)); });
    sink("}");
    std::ranges::copy(store::gaps_of(experiment_), std::back_inserter(*problems_));
  }

  /// Masks every string of `value`. The names of series are in no event, so masking the
  /// experiment's events has not reached them.
  [[nodiscard]] Json masked(Json value) const {
    if (value.is_string()) {
      const std::string text = filter_.redact_name(value.get<std::string>());
      return anonymizer_ ? anonymizer_->renamed(folders_->masked(text)) : text;
    }
    if (!value.is_structured()) return value;
    for (Json& item : value) {
      if (!item.is_number()) item = masked(std::move(item));
    }
    return value;
  }

 private:
  [[nodiscard]] std::string dump(Json value) const { return store::dump(masked(std::move(value))); }

  /// Beside its real points, a series has its means on each axis, from which the page makes groups.
  Json trace_of(const store::SeriesKey& key) {
    const query::DownsampleRequest request{
        .key = key, .has_times = true, .has_replaced = options_.has_replaced};
    Json trace = to_json(query::downsample(experiment_, request), request);
    for (const char* x : {"step", "epoch", "time"}) {
      trace["curves"][x] =
          to_json(query::read_curve(experiment_, key, {.x = x, .buckets = reported_curve_buckets}));
    }
    return trace;
  }

  void rename_keys(Json& value) const {
    if (!value.is_structured()) return;
    for (Json& item : value) rename_keys(item);
    if (!value.is_object()) return;
    Json renamed = Json::object();
    for (const auto& [key, item] : value.items())
      renamed[masked(key).get<std::string>()] = std::move(item);
    value = std::move(renamed);
  }

  /// If the report is anonymized, this takes out of a summary or a description what says where the
  /// experiment ran, and masks the names that are keys of the user's maps.
  [[nodiscard]] Json without_places(Json about) const {
    if (!anonymizer_) return about;
    rename_keys(about.at("params"));
    for (Json& attempt : about.at("attempts")) {
      attempt.update({{"host", ""}, {"slurm_job", nullptr}});
      attempt.erase("params");
    }
    about["delivery"]["text"] = nullptr;
    if (about.contains("columns")) about["columns"].update({{"host", nullptr}, {"job", nullptr}});
    if (!about.contains("details")) return about;
    rename_keys(about.at("others"));
    for (Json& checkpoint : about.at("checkpoints")) checkpoint["path"] = nullptr;
    // The other details are about the machine, the folders and the command.
    Json kept = Json::object();
    if (const Json git = about["details"]["git"]; git.is_object())
      kept["git"]["commit"] = git.value("commit", Json());
    if (about["details"].contains("html")) kept["html"] = about["details"]["html"];
    about["details"] = std::move(kept);
    return about;
  }

  /// Returns the bytes that may leave of a file, or nothing if it is kept for a secret or a name.
  std::optional<std::string> outgoing(const store::LoggedFile& file, std::string bytes) {
    if (std::optional<std::string> text = filter_.redact_file(experiment_, file)) {
      bytes = std::move(*text);
    } else if (filter_.holds_secret(experiment_, file)) {
      problems_->push_back(store::describe_kept(file.label.name));
      return std::nullopt;
    }
    if (!anonymizer_) return bytes;
    if (std::optional<std::string> text = anonymizer_->redact_file(bytes))
      return picture_type_of(*text).empty() ? folders_->masked(*text) : *text;
    if (!anonymizer_->finds_name_in(bytes)) return bytes;
    problems_->push_back(concat("the file ", store::in_quotes(file.label.name),
                                " is left out, since it names a host or a user"));
    return std::nullopt;
  }

  /// Returns the files as `data:` URLs by their content hash, newest first until `bytes_left` is
  /// spent.
  Json files(std::uint64_t bytes_left) {
    std::vector<store::LoggedFile> logged = store::logged_files(experiment_);
    std::ranges::reverse(logged);
    Json addresses = Json::object();
    for (const store::LoggedFile& file : logged) {
      if (!file.uri.empty() || file.is_freed || file.digest.bytes > bytes_left ||
          addresses.contains(file.digest.hash))
        continue;
      const std::string stored = store::read_logged_file(experiment_, file);
      const std::string_view type = picture_type_of(stored);
      if (type.empty() && !is_rich_data(file.label)) continue;
      const std::optional<std::string> bytes = outgoing(file, stored);
      if (!bytes) continue;
      addresses[file.digest.hash] = concat(
          "data:", type.empty() ? "application/octet-stream" : type, ";base64,", base64_of(*bytes));
      bytes_left -= stored.size();
    }
    return addresses;
  }

  store::Experiment experiment_;
  ReportOptions options_;
  store::OutboundFilter filter_;
  std::optional<store::Anonymizer> anonymizer_;
  FolderMasks* folders_;
  std::vector<std::string>* problems_;
};

/// Returns the parameters that "all but the seed" stands for among these experiments.
Json names_but_the_seed(const std::vector<Path>& folders) {
  query::ComparisonRequest request{.group_by = {std::string(query::all_but_seed)}};
  for (const Path& folder : folders) request.keys.push_back(folder.filename());
  return query::compare(store::Store(folders.front().parent_path(), store::Settings()), request)
      .group_by;
}

}  // namespace

std::vector<std::string> write_report(const std::vector<Path>& folders,
                                      const ReportOptions& options, const query::TextSink& write) {
  std::vector<std::string> problems;
  const auto write_data = [&](const query::TextSink& write_json) {
    write_json(concat(R"({"exported":)", store::now_ms(), R"(,"has_replaced":)",
                      store::dump(options.has_replaced), R"(,"experiments":[)"));
    FolderMasks masks;
    Json names = names_but_the_seed(folders);
    for (const Path& folder : folders) {
      if (&folder != folders.data()) write_json(",");
      ReportedExperiment experiment(folder, options, masks, problems);
      experiment.write(file_bytes_max / folders.size(), write_json);
      names = experiment.masked(std::move(names));
    }
    write_json(concat(R"(],"all_but_seed":)", store::dump(names), "}"));
  };
  write_page({}, write_data, write);
  return problems;
}

}  // namespace waypost::ui
