// The subcommands of `waypost`, each as a struct of its arguments and a function that runs it.
// args/ fills in the structs, and recording/, repro/, exchange/ and maintenance/ define the
// functions. The commands that only read a store are in viewing/commands.hpp.
//
// Each function takes the value of `--store`, which may be empty, and returns the exit status. It
// throws `UsageError` for wrong usage and any other exception for a failure, and main.cpp prints
// the message. The help texts in args/ say what each argument means.
//
// To add a command, declare it here, define it in the folder of its group, register it in that
// group's file in args/, and regenerate docs/reference/commands.md.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace waypost::cli {

inline constexpr int exit_ok = 0;
/// Something that was asked for was not done, though the rest may have been.
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

/// The command line is wrong, and nothing has been done. The program exits with `exit_usage`.
class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Parses the arguments, and runs the command that they name.
int run_command_line(int argc, char** argv);

struct TrainArguments {
  std::string config;
  std::vector<std::string> overrides;
  bool is_dry_run = false;
  /// The number of ranks that a dry run plans for.
  std::optional<int> ranks;
};
/// Replaces this process with `waypost-train`, or throws if that cannot be started.
[[noreturn]] void train(const std::string& store_path, const TrainArguments& arguments);

struct PrepareArguments {
  std::string model;
  std::vector<std::string> data;
  std::string output;
  /// Each is `OLD=NEW`.
  std::vector<std::string> renames;
};
/// `waypost prepare`. Replaces this process with the Python that does the work, or throws.
[[noreturn]] void prepare(const PrepareArguments& arguments);

/// Names one checkpoint of an experiment. By default that is the newest.
struct CheckpointArguments {
  std::string key;
  std::optional<std::int64_t> step;
  bool is_best = false;
};

struct TakeArguments {
  /// With `merges`, `key` may also be the path of an adapter's folder.
  CheckpointArguments checkpoint;
  std::string output;
  bool with_optimizer = false;
  bool merges = false;
  /// The folder of the model to merge into, if not the one that the adapter names.
  std::string base;
};
/// `waypost checkpoint`, which copies a checkpoint into the folder `output`.
int take_checkpoint(const std::string& store_path, const TakeArguments& arguments);
/// Replaces this process with `waypost-train --merge`, or throws.
[[noreturn]] void merge_checkpoint(const std::string& store_path, const TakeArguments& arguments);

struct GenerateArguments {
  /// Here `key` may also be the path of a model's folder.
  CheckpointArguments checkpoint;
  /// The sampling options as they were typed. The trainer checks them.
  std::map<std::string, std::string> options;
};
/// Replaces this process with `waypost-train --generate`, or throws.
[[noreturn]] void generate(const std::string& store_path, const GenerateArguments& arguments);

inline constexpr const char* needs_dashes =
    "put the command after two dashes, as in `waypost run -- python train.py`";

/// The options with which both `run` and `log` start or resume an experiment.
struct StartArguments {
  std::string key;
  std::string project;
  std::string mode;
  std::string name;
  std::vector<std::string> tags;
  bool offline = false;
};

struct RunArguments : StartArguments {
  std::vector<std::string> command;
  std::string workspace;
  std::vector<std::string> uncaptured;
};
/// `waypost run`. Returns the program's exit status, or dies of the signal that killed the program.
int run_command(const std::string& store_path, const RunArguments& arguments);

struct LogArguments : StartArguments {
  std::vector<std::string> values;
  std::optional<std::string> step;
  std::optional<double> epoch;
  std::string context;
  std::vector<std::string> params;
  std::vector<std::string> files;
  std::string file_type;
  std::string role = "evaluator";
};
int log(const std::string& store_path, const LogArguments& arguments);

struct UploadArguments {
  std::vector<std::string> keys;
  std::string to;
  std::string checkpoints;
  bool sends_secrets = false;
  std::string receipt;
  std::string project;
  std::string workspace;
  bool watch = false;
  bool verify = false;
  bool dry_run = false;
  bool thin = false;
  bool join = false;
  /// `beside_run` and `look_up` are hidden flags with which a run starts its uploader; see
  /// agent/os/uploader_process.hpp.
  bool beside_run = false;
  bool look_up = false;
};
int upload(const std::string& store_path, const UploadArguments& arguments);

int login();
int pull(const std::string& store_path, const std::string& reference);

struct BundleArguments {
  std::vector<std::string> keys;
  std::string output;
  std::string checkpoints;
  /// The size of a part. `--split` without a size gives empty text, which means FAT's limit.
  std::optional<std::string> split;
  bool unsent = false;
  std::string to;
  bool anonymize = false;
  bool sends_secrets = false;
  bool dry_run = false;
};
int bundle(const std::string& store_path, const BundleArguments& arguments);

struct ImportArguments {
  std::vector<std::string> files;
  std::string project;
  std::string name;
  std::vector<std::string> tags;
  std::string step_column;
  std::string decimal;
  bool dry_run = false;
  bool as_json = false;
};
int import_files(const std::string& store_path, const ImportArguments& arguments);

struct ReproArguments {
  std::string key;
  std::optional<std::int64_t> from_step;
  bool resumes = false;
};
int repro(const std::string& store_path, const ReproArguments& arguments);

int print_key(const std::string& text);

struct GcArguments {
  std::vector<std::string> keys;
  bool dry_run = false;
  bool deletes = false;
  bool prunes = false;
  /// Which checkpoints to keep.
  std::string checkpoints;
  bool frees_verified = false;
  bool force = false;
};
int gc(const std::string& store_path, const GcArguments& arguments);

struct EditArguments {
  std::vector<std::string> keys;
  std::optional<std::string> name;
  std::optional<std::string> note;
  std::optional<std::string> project;
  std::vector<std::string> tags;
  std::vector<std::string> removed_tags;
  bool archives = false;
  bool unarchives = false;
  bool dry_run = false;
};
int edit(const std::string& store_path, const EditArguments& arguments);

int du(const std::string& store_path, const std::vector<std::string>& references, bool as_json);

struct AlertsArguments {
  std::vector<std::string> keys;
  std::vector<std::string> where;
  std::string command;
  bool follow = false;
  bool all = false;
  bool skips = false;
  bool as_json = false;
};
int alerts(const std::string& store_path, const AlertsArguments& arguments);

/// `waypost doctor --comet`.
int probe_comet();
/// `waypost doctor --trainer`. It fails if there is no trainer that can start.
int report_trainer(bool as_json);

int doctor(const std::string& store_path, const std::vector<std::string>& references);

}  // namespace waypost::cli
