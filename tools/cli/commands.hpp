#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

// The subcommands, apart from their parsing. Each returns its exit status, or throws.
namespace waypost::cli {

inline constexpr int exit_ok = 0;
inline constexpr int exit_failure = 1;
inline constexpr int exit_usage = 2;

class UsageError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Parses the words, and runs the command that they name.
int run_command_line(int argc, char** argv);

struct TrainArguments {
  std::string config;
  std::vector<std::string> overrides;
};
[[noreturn]] void train(const std::string& store_path, const TrainArguments& arguments);

struct CheckpointArguments {
  std::string key;
  std::optional<std::int64_t> step;
  bool is_best = false;
};
int take_checkpoint(const std::string& store_path, const CheckpointArguments& arguments,
                    const std::string& output);

struct GenerateArguments {
  /// Its key may also be a model's folder.
  CheckpointArguments checkpoint;
  /// As they were typed. The trainer checks them.
  std::map<std::string, std::string> options;
};
[[noreturn]] void generate(const std::string& store_path, const GenerateArguments& arguments);

inline constexpr const char* needs_dashes =
    "put the command after two dashes, as in `waypost run -- python train.py`";

struct RunArguments {
  std::vector<std::string> command;
  std::string key;
  std::string project;
  std::string workspace;
  std::string mode;
  std::string name;
  std::vector<std::string> tags;
  std::vector<std::string> uncaptured;
  bool offline = false;
};
/// Returns the command's status, or dies of its signal.
int run_command(const std::string& store_path, const RunArguments& arguments);

struct LogArguments {
  std::string key;
  std::vector<std::string> values;
  std::optional<std::string> step;
  std::optional<double> epoch;
  std::string context;
  std::vector<std::string> params;
  std::vector<std::string> files;
  std::vector<std::string> tags;
  std::string name;
  std::string project;
  std::string mode;
  std::string role = "evaluator";
  bool offline = false;
};
int log(const std::string& store_path, const LogArguments& arguments);

struct UploadArguments {
  std::vector<std::string> keys;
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
  /// These two are how a run uses the uploader; see agent/os/uploader_process.hpp.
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
  /// Empty text for FAT's limit.
  std::optional<std::string> split;
  bool unsent = false;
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
  bool force = false;
};
int gc(const std::string& store_path, const GcArguments& arguments);

/// `doctor --comet`.
int probe_comet();

int doctor(const std::string& store_path, const std::vector<std::string>& references);

}  // namespace waypost::cli
