#include "tools/cli/exchange/import_search.hpp"

#include <algorithm>
#include <set>

#include "store/base/interruption.hpp"
#include "store/base/text.hpp"
#include "store/bundle/bundle_reader.hpp"
#include "store/format/file_names.hpp"
#include "store/imports/formats/format_detection.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/imports/formats/unread_trackers.hpp"
#include "uploader/airgap/incoming.hpp"

namespace waypost::cli {
namespace {

namespace imports = store::imports;
using imports::DiscoveredBy;

std::string why_unrecognized(const Path& file) {
  const std::string start = store::File::open_to_read(file).read_at(0, 200);
  if (start.empty()) return " is empty; copy it again";
  const std::string_view line = std::string_view(start).substr(0, start.find_first_of("\r\n"));
  if (line.find('\0') != std::string_view::npos || !store::is_utf8(line.substr(0, 8)))
    return " is not a bundle, Comet archive, receipt or log, or its start was altered";
  return concat(" is not a log that Waypost knows. It begins ", store::in_quotes(line),
                "; a table needs a column called step, epoch or time, or else --step-column NAME, "
                "index or none");
}

bool is_numbered(std::string_view name, std::string_view prefix) {
  return name.starts_with(prefix) && store::parse_number<std::uint64_t>(name.substr(prefix.size()));
}

/// Names an experiment after its log's path from `base` on, without the parts that every run has,
/// such as `metrics.csv` or `checkpoint-500`.
std::string name_for(const imports::SourceLog& log, const Path& base) {
  const Path file = std::filesystem::absolute(log.file).lexically_normal();
  const std::string stem = file.stem();
  const bool is_usual = is_event_file(log) || stem == "metrics" || stem == "trainer_state" ||
                        is_numbered(stem, "log_");
  Path run = is_usual ? file.parent_path() : file.parent_path() / stem;
  if (is_numbered(run.filename().native(), "checkpoint-")) run = run.parent_path();
  std::string name = run.lexically_relative(base.empty() ? run.parent_path() : base);
  if (name.empty() || name.starts_with('.')) name = run.filename();
  if (name == "train" || name == "validation" || name == "logs" || is_numbered(name, "version_"))
    name = run.parent_path().filename() / name;
  name = store::escape_controls(name);
  return store::is_name(name) ? name : store::escape_controls(stem.substr(0, 200));
}

bool has_name_of_a_log(const Path& file) {
  const std::string extension = store::lower_case(file.extension().native());
  return extension == ".csv" || extension == ".tsv" || extension == ".jsonl" ||
         file.filename().native().find("tfevents") != std::string::npos;
}

class Searcher {
 public:
  explicit Searcher(const imports::TableHints& hints) : hints_(&hints) {}

  ImportInputs inputs;

  /// Adds a file or folder that the user named. Throws `invalid` if it holds nothing to import.
  void add_named(const Path& path) {
    std::error_code absent;
    if (is_directory(path, absent)) {
      if (add_unread(path, imports::unread_tracker_around(path))) return;
      const std::size_t found_before = found();
      base_ = (std::filesystem::absolute(path) / "").lexically_normal().parent_path().parent_path();
      const bool is_new = search(path, /*is_top=*/true);
      if (!is_new || found() > found_before) return;
      throw Error(ErrorKind::invalid, concat(path,
                                             " has no bundle, archive or log in it; to merge "
                                             "another store, copy its folders into this one"));
    }
    base_.clear();
    // Anything but a plain file is passed on as a package, whose reader says what is wrong with it.
    const bool is_package = !is_regular_file(path, absent) ||
                            uploader::starts_like_incoming(store::first_part_of(path));
    if (!is_package && add_unread(path, imports::unread_tracker_around(path))) return;
    if (!is_package && add_log(path, DiscoveredBy::by_name)) return;
    if (is_package || (uploader::is_worth_opening(path) && !has_name_of_a_log(path))) {
      inputs.package_files.push_back(path);
      return;
    }
    throw Error(ErrorKind::invalid, concat(path, why_unrecognized(path)));
  }

  /// Adds one failure for each tracker, since a project may have thousands of its runs.
  void report_unread() {
    for (const auto& [tracker, paths] : unread_) {
      inputs.failures.push_back(
          concat(paths.front(), paths.size() == 1 ? "" : concat(" and ", paths.size() - 1, " more"),
                 ": ", tracker,
                 "'s runs cannot be imported yet, so these are skipped; export their metrics from ",
                 tracker, " as CSV, to a place outside its folders, and import that"));
    }
  }

 private:
  [[nodiscard]] std::size_t found() const {
    std::size_t count = inputs.logs.size() + inputs.package_files.size();
    for (const auto& [tracker, paths] : unread_) count += paths.size();
    return count;
  }

  /// Notes the path under `tracker`. Returns false, and does nothing, if `tracker` is empty.
  bool add_unread(const Path& path, std::string_view tracker) {
    if (!tracker.empty()) unread_[tracker].push_back(path);
    return !tracker.empty();
  }

  /// Returns whether the file is a log.
  bool add_log(const Path& file, DiscoveredBy discovery) {
    std::optional<imports::SourceLog> log = imports::recognize(file, *hints_, discovery);
    if (log && seen_.insert(canonical(file)).second) {
      inputs.logs.push_back(*log);
      inputs.names[file] = name_for(*log, base_);
    }
    return log.has_value();
  }

  /// Adds a file that the search came across. `is_top` says that it is directly in the named
  /// folder.
  void add_found(const Path& file, bool is_top) {
    const bool may_be_log = has_name_of_a_log(file);
    try {
      if (add_log(file, DiscoveredBy::by_folder)) return;
    } catch (const Error& error) {
      if (may_be_log || error.kind() != ErrorKind::invalid) throw;
    }
    if (uploader::is_bundle_or_archive(file) ||
        (is_top && !may_be_log && uploader::is_worth_opening(file))) {
      inputs.package_files.push_back(file);
    } else if (may_be_log) {
      inputs.warnings.push_back(concat(
          file,
          " is skipped, since it is not a log with steps; import that file alone to see why"));
    }
  }

  /// Returns false for a folder that was searched before, which also ends a loop of links.
  bool search(const Path& folder, bool is_top) {
    if (!seen_.insert(canonical(folder)).second) return false;
    if (store::is_key(folder.filename().native()) &&
        store::is_present(folder / store::experiment_document))
      return true;
    for (const std::string& name : store::list_folder(folder)) {
      store::throw_if_interrupted();
      const Path path = folder / name;
      try {
        // W&B links `latest-run` to one of its runs.
        if (const std::string_view tracker = imports::unread_tracker_of(path); !tracker.empty()) {
          if (seen_.insert(canonical(path)).second) add_unread(path, tracker);
          continue;
        }
        if (name.starts_with('.') && name != ".cometml-runs") continue;
        std::error_code absent;
        if (is_directory(path, absent)) search(path, /*is_top=*/false);
        if (is_regular_file(path, absent)) add_found(path, is_top);
      } catch (const std::exception& error) {
        inputs.failures.emplace_back(error.what());
      }
    }
    return true;
  }

  const imports::TableHints* hints_;
  /// The parent of the folder that the user named, or empty if a file was named.
  Path base_;
  std::set<Path> seen_;
  std::map<std::string_view, std::vector<Path>> unread_;
};

}  // namespace

ImportInputs find_import_inputs(const std::vector<std::string>& paths,
                                const imports::TableHints& hints) {
  Searcher searcher(hints);
  for (const std::string& path : paths) {
    try {
      searcher.add_named(path);
    } catch (const std::exception& error) {
      searcher.inputs.failures.emplace_back(error.what());
    }
  }
  searcher.report_unread();
  return std::move(searcher.inputs);
}

}  // namespace waypost::cli
