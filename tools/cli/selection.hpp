#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/read/checkpoints.hpp"
#include "store/read/experiment.hpp"
#include "store/read/store.hpp"

// From what the user typed to the experiments that a command works on.
namespace waypost::cli {

/// Throws `not_found` unless it exists.
store::Store existing_store(const std::string& path);

/// Says on stderr which folders look like experiments, but are not named by a key.
void name_renamed_experiments(const store::Store& store);

enum class NewKeys : std::uint8_t { refused, accepted };

/// Each once. With no references, all of the store's.
std::vector<std::string> select_keys(const store::Store& store,
                                     const std::vector<std::string>& references,
                                     NewKeys new_keys = NewKeys::refused);

/// One that fails is named, and holds up no other. Returns whether none failed.
bool for_each_experiment(const store::Store& store, const std::vector<std::string>& keys,
                         const std::function<void(store::Experiment&)>& use);

/// For a command that only reads. Each once, in their order.
std::vector<store::Path> folders_of(const store::Store& store,
                                    const std::vector<std::string>& references);

/// The items of lists such as `a,b`.
std::vector<std::string> split_at_commas(const std::vector<std::string>& lists);

store::CheckpointChoice parse_checkpoint_choice(const std::string& word);

/// The absolute path, past any link. Throws unless a plain file can be published there.
store::Path output_file(const store::Path& typed);

/// Names what reading has found damaged or missing, and returns the exit status for that.
int report_problems(const store::Experiment& experiment);

}  // namespace waypost::cli
