#include "store/imports/formats/unread_trackers.hpp"

#include <algorithm>

#include "store/base/limits.hpp"
#include "store/base/sqlite.hpp"

namespace waypost::store::imports {
namespace {

bool has_entry(const Path& folder, const Path& name) {
  std::error_code absent;
  return exists(folder / name, absent);
}

bool is_mlflow_database(const Path& file) {
  try {
    const auto database = sqlite::Connection::immutable(file);
    return sqlite::Statement(
               database,
               "SELECT 1 FROM sqlite_master WHERE name = 'runs' AND sql LIKE '%run_uuid%'")
        .run({});
  } catch (const Error&) {
    return file.stem() == "mlflow";
  }
}

/// Whether the folder is a whole MLflow store, or an experiment or run that was copied out of one.
bool is_mlflow_folder(const Path& folder) {
  const std::string name = folder.filename();
  if (name == "mlruns" || name == "mlartifacts") return true;
  const bool is_run_id =
      name.size() == 32 && name.find_first_not_of("0123456789abcdef") == std::string::npos;
  if (is_run_id && has_entry(folder, "artifacts")) return true;
  if (!has_entry(folder, "meta.yaml")) return false;
  const std::string meta = File::open_to_read(folder / "meta.yaml").read_at(0, 4 * kibibyte);
  return meta.find("lifecycle_stage:") != std::string::npos ||
         (has_entry(folder, "metrics") && has_entry(folder, "params"));
}

bool is_wandb_run(const Path& folder) {
  if (has_entry(folder, "files/wandb-metadata.json") ||
      has_entry(folder, "files/wandb-summary.json"))
    return true;
  const std::string name = folder.filename();
  const bool looks_like_one =
      name.starts_with("offline-run-") || name.starts_with("run-") || has_entry(folder, "files");
  return looks_like_one && std::ranges::any_of(list_folder(folder), [](const std::string& entry) {
           return entry.ends_with(".wandb");
         });
}

std::string_view tracker_of_file(const Path& file) {
  const std::string start = File::open_to_read(file).read_at(0, 16);
  if (start.starts_with(":W&B") || file.extension() == ".wandb") return "W&B";
  return start.starts_with("SQLite format 3") && is_mlflow_database(file) ? "MLflow" : "";
}

}  // namespace

std::string_view unread_tracker_of(const Path& path) {
  try {
    std::error_code absent;
    if (is_regular_file(path, absent)) return tracker_of_file(path);
    if (!is_directory(path, absent)) return {};
    if (path.filename() == ".aim") return "Aim";
    if (path.filename() == ".neptune") return "Neptune";
    const Path folder = is_symlink(path, absent) ? canonical(path) : path;
    if (is_mlflow_folder(folder)) return "MLflow";
    return is_wandb_run(folder) ? "W&B" : "";
  } catch (const Error&) {
    return {};  // The caller reads the path next, and reports the error then.
  }
}

std::string_view unread_tracker_around(const Path& path) {
  for (Path part = std::filesystem::canonical(path); part.has_filename();
       part = part.parent_path()) {
    if (const std::string_view tracker = unread_tracker_of(part); !tracker.empty()) return tracker;
  }
  return {};
}

}  // namespace waypost::store::imports
