#include "store/base/text.hpp"
#include "store/bundle/merging.hpp"
#include "store/config/settings.hpp"
#include "store/imports/formats/format_detection.hpp"
#include "store/imports/importer.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/exchange/import_search.hpp"
#include "tools/cli/exchange/incoming_files.hpp"
#include "tools/cli/exchange/package_listing.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"

namespace waypost::cli {
namespace {

using store::concat;
using store::Json;
using store::pluralize;

class Import {
 public:
  Import(const store::Store& store, const ImportArguments& arguments,
         const std::vector<store::imports::SourceLog>& logs)
      : store_(&store), arguments_(&arguments), importer_(store, logs) {}

  void take_parcel(const store::ExperimentPackage& package) const {
    if (arguments_->dry_run && !arguments_->as_json) {
      const store::TempFolder scratch;
      store::merge_package(package, scratch.path(), store::PayloadMode::left_behind);
      print_listing(package, scratch.path() / package.key);
      return;
    }
    const store::MergeResult merged = merge(package);
    const std::string amount = pluralize(merged.records, "record") +
                               (merged.files == 0 ? "" : " and " + pluralize(merged.files, "file"));
    report(package.key, merged, (merged.is_new ? "new, with " : "added ") + amount, Json::object());
  }

  void take_receipt(const uploader::LedgerCopy& copy) const {
    if (!arguments_->dry_run) store_->require();
    if (!arguments_->dry_run && !store_->has(copy.key)) {
      print_error(concat(copy.key, ": not in ", store_->root(), ", so its receipt is passed over"));
      return;
    }
    if (!arguments_->dry_run) uploader::leave_receipt(store_->folder_of(copy.key), copy);
    if (arguments_->as_json) {
      print(store::dump({{"key", copy.key}, {"format", "receipt"}}) + "\n");
    } else {
      print_line(copy.key +
                 (arguments_->dry_run ? ": a receipt" : ": noted what Comet has acknowledged"));
    }
  }

  /// Returns whether all of it was read. A failure is named, and holds up no other log.
  bool take_log(const store::imports::SourceLog& log, const std::string& name) {
    try {
      const store::imports::Labels labels{arguments_->name.empty() ? name : arguments_->name,
                                          arguments_->project, arguments_->tags};
      bool has_run = false;
      const store::imports::Diagnostics diagnostics =
          importer_.convert(log, labels, [&](const store::imports::Converted& converted) {
            take_run(log, converted);
            has_run = true;
          });
      for (const std::string& warning : diagnostics.warnings) print_error(warning);
      for (const std::string& problem : diagnostics.problems) print_error(problem);
      if (!has_run) print_error(concat(log.file, " has no metric to import"));
      // TensorBoard's writers leave files without a metric as a matter of course.
      return diagnostics.problems.empty() &&
             (has_run || log.format == store::imports::Format::event_file);
    } catch (const std::exception& error) {
      const std::string reason = error.what();
      print_error(concat(reason.starts_with(log.file.native()) ? "" : concat(log.file, ": "),
                         reason, " (nothing of it is imported)"));
      return false;
    }
  }

 private:
  void take_run(const store::imports::SourceLog& log,
                const store::imports::Converted& converted) const {
    const store::MergeResult merged = converted.folder.empty()
                                          ? store::MergeResult{}
                                          : merge(store::package_of(converted.folder));
    report(converted.key, merged,
           concat(merged.is_new ? "new, with " : "added ", pluralize(converted.points, "point"),
                  " of ", pluralize(converted.metrics, "metric")),
           {{"file", log.file.native()},
            {"format", name_of(log.format)},
            {"points", converted.points},
            {"metrics", converted.metrics}});
  }

  /// A dry run merges into an empty store.
  [[nodiscard]] store::MergeResult merge(const store::ExperimentPackage& package) const {
    if (arguments_->dry_run)
      return store::merge_package(package, store::TempFolder().path(),
                                  store::PayloadMode::left_behind);
    store_->create();
    return store::merge_package(package, store_->root(), store::PayloadMode::copied);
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
    print_line(concat(key, ": ",
                      merged.records + merged.files == 0 ? "the store has all of it already" : gain,
                      origin));
  }

  const store::Store* store_;
  const ImportArguments* arguments_;
  store::imports::Importer importer_;
};

store::imports::TableHints hints_of(const ImportArguments& arguments) {
  store::imports::TableHints hints{.step_column = arguments.step_column};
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
  const ImportSearch search(arguments.files, hints_of(arguments));
  for (const std::string& warning : search.warnings) print_error(warning);
  for (const std::string& failure : search.failures) print_error(failure);
  Import work(store, arguments, search.logs);
  const IncomingHandler recipient{[&](const store::ExperimentPackage& package,
                                      const auto& /*scratch*/) { work.take_parcel(package); },
                                  [&](const uploader::LedgerCopy& copy,
                                      const store::Path& /*file*/) { work.take_receipt(copy); }};
  bool all_went_well = receive(search.parcel_files, recipient) && search.failures.empty();
  for (const store::imports::SourceLog& log : search.logs)
    all_went_well &= work.take_log(log, search.names.at(log.file));
  return all_went_well ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
