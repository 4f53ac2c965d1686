#include "store/export.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "store/hash.hpp"
#include "store/limits.hpp"
#include "store/logged_files.hpp"
#include "store/text.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/output.hpp"
#include "tools/cli/selection.hpp"

namespace waypost::cli {
namespace {

using store::Path;

/// An empty file that is removed again, unless it has been renamed.
class ScratchFile {
 public:
  explicit ScratchFile(const Path& folder)
      : path_(folder / store::concat(".waypost-", store::random_hex(12), ".tmp")),
        file_(store::File::create(path_)) {}
  ~ScratchFile() { store::try_remove_tree(path_); }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  [[nodiscard]] const Path& path() const { return path_; }
  [[nodiscard]] const store::File& file() const { return file_; }

 private:
  Path path_;
  store::File file_;
};

/// The last that was logged under this name.
void write_logged_file(store::Experiment& experiment, const std::string& name,
                       const store::TextSink& write) {
  std::vector<store::LoggedFile> files = store::logged_files(experiment);
  std::ranges::reverse(files);
  const auto found = std::ranges::find(files, name, &store::LoggedFile::name);
  if (found == files.end()) {
    throw Error(ErrorKind::not_found,
                store::concat("the experiment has no file ", store::in_quotes(name),
                              "; `waypost show` lists its files"));
  }
  if (found->path.empty()) {
    write(experiment.data_of(*found->event));
    return;
  }
  store::verify_file(found->path, found->digest);
  store::for_each_block(found->path, write);
}

void write_export(store::Experiment& experiment, const ExportArguments& arguments,
                  const Path& scratch_folder, const store::TextSink& write) {
  if (!arguments.file.empty()) {
    write_logged_file(experiment, arguments.file, write);
  } else if (arguments.format == "jsonl") {
    store::export_jsonl(experiment, arguments.all, write);
  } else if (arguments.format == "csv") {
    store::export_csv(experiment, arguments.all, write);
  } else {
    const ScratchFile database(scratch_folder.empty() ? std::filesystem::temp_directory_path()
                                                      : scratch_folder);
    store::export_sqlite(experiment, arguments.all, database.path());
    store::for_each_block(database.path(), write);
  }
}

/// A failure leaves an earlier file of that name as it was.
void export_to_file(store::Experiment& experiment, const ExportArguments& arguments,
                    const Path& target) {
  const ScratchFile scratch(target.parent_path());
  std::string pending;
  std::uint64_t written = 0;
  const auto write_pending = [&] {
    scratch.file().write_at(written, pending);
    written += pending.size();
    pending.clear();
  };
  write_export(experiment, arguments, target.parent_path(), [&](std::string_view bytes) {
    pending += bytes;
    if (pending.size() > store::mebibyte) write_pending();
  });
  write_pending();
  scratch.file().sync();
  store::rename_synced(scratch.path(), target);
}

std::string format_for(const Path& file) {
  const std::string extension = store::lower_case(file.extension().native());
  if (extension == ".csv") return "csv";
  return extension == ".sqlite" || extension == ".db" ? "sqlite" : "jsonl";
}

void redirect_stdout_to(const Path& target) {
  const int descriptor = open(target.c_str(), O_WRONLY | O_CLOEXEC);
  if (descriptor < 0 || dup2(descriptor, STDOUT_FILENO) < 0)
    store::throw_system_error("write to", target);
}

}  // namespace

int export_points(const std::string& store_path, ExportArguments arguments) {
  if (arguments.format.empty()) arguments.format = format_for(arguments.output);
  const bool is_to_stdout =
      arguments.output.empty() || arguments.output == "-" || arguments.output == "/dev/stdout";
  if (is_to_stdout && arguments.format == "sqlite" && isatty(STDOUT_FILENO) != 0) {
    throw UsageError("a database is not for a terminal; add -o FILE");
  }
  const store::Store store = existing_store(store_path);
  store::Experiment experiment(store.folder_of(store.resolve(arguments.key)));
  const Path target = arguments.output;
  const bool is_device_or_pipe =
      !is_to_stdout && store::is_present(target) && !std::filesystem::is_regular_file(target);
  if (is_device_or_pipe) redirect_stdout_to(target);
  if (is_to_stdout || is_device_or_pipe) {
    write_export(experiment, arguments, {}, print);
    flush_output();
  } else {
    const Path file = std::filesystem::weakly_canonical(std::filesystem::absolute(target));
    if (access(file.parent_path().c_str(), W_OK) != 0)
      store::throw_system_error("write into", file.parent_path());
    export_to_file(experiment, arguments, file);
  }
  return report_problems(experiment);
}

}  // namespace waypost::cli
