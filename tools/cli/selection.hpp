// Turns what the user typed into what a command works on: the store, the experiments and the output
// file. All commands share these functions, so that they accept the same references and give the
// same errors.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/index/store.hpp"
#include "store/read/checkpoints.hpp"
#include "store/read/experiment.hpp"
#include "tools/query/compare/groups.hpp"

namespace waypost::cli {

/// Returns the store that `--store` or the settings name. Throws `not_found` if it does not exist,
/// or if the path is one level above or below a store.
store::Store existing_store(const std::string& path);

/// Says on stderr which folders look like experiments, but are not named by a key.
void warn_of_renamed_experiments(const store::Store& store);

/// Whether a whole key may name an experiment that the store does not have yet.
enum class NewKeys : std::uint8_t { refused, accepted };

/// Resolves keys, starts of keys and names, in their order and without repeats. With no references,
/// it returns all of the store's keys. Throws as `Store::resolve` does.
std::vector<std::string> select_keys(const store::Store& store,
                                     const std::vector<std::string>& references,
                                     NewKeys new_keys = NewKeys::refused);

/// Returns the conditions of all the values of `--where`. Throws `UsageError`.
std::vector<query::Condition> parse_where(const std::vector<std::string>& filters);

/// Calls `query::compare`, and throws `UsageError` for a name that it refuses.
query::Comparison compare_as_typed(const store::Store& store,
                                   const query::ComparisonRequest& request);

/// The options by which a command chooses its experiments.
struct Chooser {
  std::vector<std::string> where;
  std::vector<std::string> tags;
  /// Whether a reference that has a wildcard, and is no name itself, means all whose names fit.
  bool expands_patterns = true;
  /// Whether references that mean no experiment may follow, as the metrics of `plot` do.
  bool has_other_words = false;
};

/// Returns the references that the command gets in place of those that were typed. A filter chooses
/// among the typed ones, or among all if there are none. Throws `not_found` if that leaves none, so
/// that no command takes an empty choice for the whole store.
std::vector<std::string> choose_references(const std::string& store_path, const Chooser& chooser,
                                           const std::vector<std::string>& typed);

/// Opens each experiment and calls `use` with it. A failure is printed, and does not stop the
/// others. Returns whether none failed.
bool for_each_experiment(const store::Store& store, const std::vector<std::string>& keys,
                         const std::function<void(store::Experiment&)>& use);

/// Returns the folder of the experiment that `reference` means. Throws as `Store::resolve` does.
Path find_folder(const store::Store& store, const std::string& reference);

/// Returns the trimmed items of lists such as `a,b`, without the empty ones.
std::vector<std::string> split_at_commas(const std::vector<std::string>& lists);

/// Converts the value of `--checkpoints`, which the parser has already checked.
store::CheckpointChoice parse_checkpoint_choice(const std::string& word);

/// Returns the absolute path, with links resolved. Throws unless a regular file can be written
/// there.
Path output_file(const Path& typed);

/// Prints what reading has found damaged or missing, and returns the exit status for that.
int report_problems(const store::Experiment& experiment);

}  // namespace waypost::cli
