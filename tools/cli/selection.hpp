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
