// `waypost export`: chooses the format and the destination. The writers are in tools/query/,
// tools/ui/report.hpp and uploader/archive/. To add a format, extend `write_export` and
// `format_for`, and the choices of `--format` in tools/cli/args/viewing.cpp.
#include "tools/query/export.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/format/file_names.hpp"
#include "store/outbound/outbound_filter.hpp"
#include "store/read/logged_files.hpp"
#include "store/read/metadata.hpp"
#include "store/read/series_order.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/viewing/commands.hpp"
#include "tools/query/sql/sql.hpp"
#include "tools/ui/report.hpp"
#include "uploader/archive/archive_writer.hpp"

namespace waypost::cli {
namespace {

void write_logged_file(const store::Experiment& experiment, const ExportArguments& arguments,
                       const query::TextSink& write) {
  const store::LoggedFile file =
      store::find_logged_file(experiment, arguments.file, arguments.step);
  store::require_unfreed(file);
  if (file.path.empty()) {
    write(experiment.data_of(file.event));
    return;
  }
  store::verify_file(file.path, file.digest);
  store::for_each_block(file.path, write);
}

bool takes_several(const ExportArguments& arguments) {
  return arguments.file.empty() && arguments.format != "sqlite" && arguments.format != "comet";
}

/// Writes JSON Lines or CSV, and returns a message for each part that is damaged.
std::vector<std::string> write_points(const std::vector<Path>& folders,
                                      const ExportArguments& arguments,
                                      const query::TextSink& write) {
  std::vector<std::string> problems;
  for (const Path& folder : folders) {
    store::Experiment experiment(folder);
    query::ExportOptions options{.all = arguments.all};
    if (folders.size() > 1) options.experiment_name = store::Metadata(experiment.history()).name;
    const bool is_csv = arguments.format == "csv";
    if (is_csv && &folder == folders.data()) write(query::csv_headings(options));
    if (is_csv) {
      query::export_csv(experiment, options, write);
    } else {
      query::export_jsonl(experiment, options, write);
    }
    std::ranges::copy(store::gaps_of(experiment), std::back_inserter(problems));
  }
  return problems;
}

/// Writes the export, and returns a message for each part that is damaged or left out. A format
/// that needs a seekable file is first built in `temp_folder`.
std::vector<std::string> write_export(const std::vector<Path>& folders,
                                      const ExportArguments& arguments, const Path& temp_folder,
                                      const query::TextSink& write) {
  if (arguments.format == "html" && arguments.file.empty())
    return ui::write_report(folders, {arguments.all, arguments.sends_secrets, arguments.anonymizes},
                            write);
  if (takes_several(arguments)) return write_points(folders, arguments, write);
  store::Experiment experiment(folders.front());
  std::vector<std::string> problems;
  if (!arguments.file.empty()) {
    write_logged_file(experiment, arguments, write);
  } else {
    const store::TempFile whole(temp_folder);
    if (arguments.format == "comet") {
      problems = uploader::write_archive(experiment, whole.path(), arguments.sends_secrets);
    } else {
      store::OutboundFilter(experiment).mask_all_of(experiment);
      query::export_sqlite(experiment, arguments.all, whole.path());
    }
    store::for_each_block(whole.path(), write);
  }
  std::ranges::copy(store::gaps_of(experiment), std::back_inserter(problems));
  return problems;
}

/// Returns the format that a file's extension implies. A name without one, such as that of a
/// device, gets JSON Lines.
std::string format_for(const Path& file) {
  const std::map<std::string, std::string> formats{
      {"", "jsonl"},         {".jsonl", "jsonl"},    {".ndjson", "jsonl"}, {".csv", "csv"},
      {".sqlite", "sqlite"}, {".sqlite3", "sqlite"}, {".db", "sqlite"},    {".html", "html"},
      {".htm", "html"},      {".zip", "comet"}};
  const auto found = formats.find(store::lower_case(file.extension().native()));
  if (found != formats.end()) return found->second;
  throw UsageError(concat(
      "no format has the ending ", store::in_quotes(file.extension().native()),
      "; end the name in .jsonl, .csv, .sqlite, .html or .zip (for Comet), or give --format"));
}

/// Narrows the output's permissions, so that an export is no more readable than the experiments, or
/// than the logged files that it may hold.
void restrict_to_sources(const store::File& output, const std::vector<Path>& folders,
                         const ExportArguments& arguments) {
  const bool has_all_files =
      arguments.file.empty() && (arguments.format == "comet" || arguments.format == "html");
  for (const Path& folder : folders) {
    output.restrict_to(folder / store::experiment_document);
    if (arguments.file.empty() && !has_all_files) continue;
    const store::Experiment experiment(folder);
    for (const store::LoggedFile& file : store::logged_files(experiment)) {
      if (has_all_files || file.label.name == arguments.file) output.restrict_to(file.path);
    }
  }
}

void redirect_stdout_to(const Path& target) {
  const int descriptor = open(target.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0 || dup2(descriptor, STDOUT_FILENO) < 0)
    store::throw_system_error("write to", target);
}

}  // namespace

int export_points(const std::string& store_path, ExportArguments arguments) {
  if (arguments.format.empty())
    arguments.format = format_for(arguments.file.empty() ? arguments.output : "");
  const bool is_to_stdout =
      arguments.output.empty() || arguments.output == "-" || arguments.output == "/dev/stdout";
  if (is_to_stdout && arguments.format != "jsonl" && arguments.format != "csv" &&
      isatty(STDOUT_FILENO) != 0) {
    throw UsageError("that format cannot be printed to a terminal; add -o FILE");
  }
  if (arguments.all && arguments.format == "comet")
    throw UsageError("Comet cannot tell replaced points from others; leave out --all");
  if (arguments.keys.size() > 1 && !takes_several(arguments))
    throw UsageError("only JSON Lines, CSV and an HTML report take several experiments");
  if (arguments.anonymizes && (arguments.format != "html" || !arguments.file.empty()))
    throw UsageError(
        "--anonymize is for an HTML report; `waypost bundle --anonymize` takes all else");
  const store::Store store = existing_store(store_path);
  std::vector<Path> folders;
  for (const std::string& key : select_keys(store, arguments.keys))
    folders.push_back(store.folder_of(key));
  const Path target = arguments.output;
  const bool is_device_or_pipe =
      !is_to_stdout && store::is_present(target) && !std::filesystem::is_regular_file(target);
  if (is_device_or_pipe) redirect_stdout_to(target);
  unwind_at_signals();
  std::vector<std::string> problems;
  if (is_to_stdout || is_device_or_pipe) {
    problems = write_export(folders, arguments, store::temporary_folder(), print);
    flush_output();
  } else {
    // A failure leaves an earlier file of that name as it was.
    const Path file = output_file(target);
    store::remove_abandoned_temp_files(file.parent_path());
    store::TempFile temporary(file.parent_path());
    restrict_to_sources(temporary.file(), folders, arguments);
    problems = write_export(folders, arguments, file.parent_path(),
                            [&](std::string_view bytes) { temporary.append(bytes); });
    temporary.rename_to(file);
  }
  for (const std::string& problem : problems) print_error(problem);
  return problems.empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
