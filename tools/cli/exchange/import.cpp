// `waypost import`. import_search.hpp sorts the named paths into packages (bundles, Comet's
// archives and receipts) and other trackers' logs. Logs are converted by
// store/imports/importer.hpp, and everything enters the store through the one merge in
// store/bundle/merging.hpp. This file drives those steps and prints the results.

#include "store/base/text.hpp"
#include "store/bundle/merging.hpp"
#include "store/config/settings.hpp"
#include "store/gc/hard_links.hpp"
#include "store/imports/formats/tensorboard_file.hpp"
#include "store/imports/importer.hpp"
#include "store/index/change_hints.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/exchange/import_search.hpp"
#include "tools/cli/exchange/incoming_files.hpp"
#include "tools/cli/exchange/package_listing.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "uploader/servers/servers.hpp"

namespace waypost::cli {
namespace {

namespace imports = store::imports;
using store::pluralize;

/// Imports one thing at a time, and prints a line or a JSON object for each.
class Import {
 public:
  Import(const store::Store& store, const ImportArguments& arguments,
         const std::vector<imports::SourceLog>& logs)
      : store_(&store), arguments_(&arguments), importer_(store, logs) {}

  void import_package(const store::ExperimentPackage& package) const {
    if (arguments_->dry_run && !arguments_->as_json) {
      const store::TempFolder temp;
      store::merge_package(package, temp.path(), store::PayloadMode::left_behind);
      print_listing(package, temp.path() / package.key);
      return;
    }
    const store::MergeResult merged = merge(package);
    const std::string amount = pluralize(merged.records, "record") +
                               (merged.files == 0 ? "" : " and " + pluralize(merged.files, "file"));
    report(package.key, merged, (merged.is_new ? "new, with " : "added ") + amount, Json::object());
  }

  void import_receipt(const uploader::Receipt& receipt) const {
    if (!arguments_->dry_run) store_->require();
    if (!arguments_->dry_run && !store_->has(receipt.key)) {
      print_error(concat(
          "experiment ", receipt.key, " is not in ", store_->root(),
          ", so its receipt is skipped; import it into the store that the bundle came from"));
      return;
    }
    const Path folder = store_->folder_of(receipt.key);
    if (!arguments_->dry_run && uploader::leave_receipt(folder, receipt))
      store::leave_change_hint(folder);
    if (arguments_->as_json) {
      print(store::dump({{"key", receipt.key}, {"format", "receipt"}}) + "\n");
    } else {
      print_line(store::experiment_label(store_->folder_of(receipt.key)) +
                 (arguments_->dry_run ? ": would note what " : ": noted what ") +
                 name_of(uploader::kind_of(receipt.state)) + " has acknowledged");
    }
  }

  /// Returns whether the whole log was read. A failure is printed, and does not stop other logs.
  bool import_log(const imports::SourceLog& log, const std::string& name) {
    try {
      const imports::Labels labels{arguments_->name.empty() ? name : arguments_->name,
                                   arguments_->project, arguments_->tags};
      bool has_run = false;
      const imports::Diagnostics diagnostics =
          importer_.convert(log, labels, [&](const imports::ConvertedRun& converted) {
            merge_run(log, converted);
            has_run = true;
          });
      for (const std::string& warning : diagnostics.warnings) print_error(warning);
      for (const std::string& problem : diagnostics.problems) print_error(problem);
      if (!has_run) print_error(concat(log.file, " has no metric to import"));
      // TensorBoard's writers leave files without a metric as a matter of course.
      return diagnostics.problems.empty() && (has_run || is_event_file(log));
    } catch (const std::exception& error) {
      const std::string reason = error.what();
      print_error(concat(reason.starts_with(log.file.native()) ? "" : concat(log.file, ": "),
                         reason, " (nothing of it is imported)"));
      return false;
    }
  }

 private:
  void merge_run(const imports::SourceLog& log, const imports::ConvertedRun& converted) const {
    const store::MergeResult merged = converted.folder.empty()
                                          ? store::MergeResult{}
                                          : merge(store::package_of(converted.folder));
    report(converted.key, merged,
           concat(merged.is_new ? "new, with " : "added ", pluralize(converted.points, "point"),
                  " of ", pluralize(converted.metrics, "metric")),
           {{"file", log.file.native()},
            {"format", log.format},
            {"points", converted.points},
            {"metrics", converted.metrics}});
  }

  /// A dry run merges into an empty temporary store, which checks the package all the same.
  [[nodiscard]] store::MergeResult merge(const store::ExperimentPackage& package) const {
    if (arguments_->dry_run)
      return store::merge_package(package, store::TempFolder().path(),
                                  store::PayloadMode::left_behind);
    store_->create();
    const store::MergeResult merged =
        store::merge_package(package, store_->root(), store::PayloadMode::copied);
    // A bundle has a file once for each of its names, and the store needs its bytes only once.
    if (merged.files > 0) {
      const store::Experiment experiment(store_->folder_of(package.key));
      try {
        for (const store::GcTask& task : duplicates_->plan(experiment)) task.run();
      } catch (const Error&) {
        return merged;  // A file that could not be linked is a whole copy.
      }
    }
    return merged;
  }

  void report(const std::string& key, const store::MergeResult& merged, const std::string& gain,
              Json object) const {
    if (arguments_->as_json) {
      object.update({{"key", key},
                     {"is_new", merged.is_new},
                     {"added_records", merged.records},
                     {"added_files", merged.files}});
      print(store::dump(object) + "\n");
      return;
    }
    const std::string origin =
        object.contains("file") ? concat(" (", object.at("file").get<std::string>(), ")") : "";
    print_line(concat(store::experiment_label(store_->folder_of(key)), ": ",
                      merged.records + merged.files == 0 ? "the store has all of it already" : gain,
                      origin));
  }

  const store::Store* store_;
  const ImportArguments* arguments_;
  imports::Importer importer_;
  std::unique_ptr<store::DuplicateFinder> duplicates_ =
      std::make_unique<store::DuplicateFinder>(false);
};

imports::TableHints hints_of(const ImportArguments& arguments) {
  imports::TableHints hints{.step_column = arguments.step_column};
  if (!arguments.decimal.empty()) hints.decimal_mark = arguments.decimal == "comma" ? ',' : '.';
  return hints;
}

void check_labels(const ImportArguments& arguments) {
  try {
    if (!arguments.name.empty()) store::check_name("name", arguments.name);
    if (!arguments.project.empty()) store::check_name("project", arguments.project);
    for (const std::string& tag : arguments.tags) store::check_name("tag", tag);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

}  // namespace

int import_files(const std::string& store_path, const ImportArguments& arguments) {
  check_labels(arguments);
  const store::Store store(store_path, store::Settings());
  if (store::is_present(store.root())) existing_store(store_path);
  unwind_at_signals();
  const ImportInputs inputs = find_import_inputs(arguments.files, hints_of(arguments));
  for (const std::string& warning : inputs.warnings) print_error(warning);
  for (const std::string& failure : inputs.failures) print_error(failure);
  Import work(store, arguments, inputs.logs);
  const IncomingHandler handler{
      [&](const auto& package, const auto& /*temp*/) { work.import_package(package); },
      [&](const auto& receipt, const auto& /*file*/) { work.import_receipt(receipt); }};
  bool all_succeeded =
      open_incoming_files(inputs.package_files, handler) && inputs.failures.empty();
  for (const imports::SourceLog& log : inputs.logs)
    all_succeeded &= work.import_log(log, inputs.names.at(log.file));
  return all_succeeded ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
