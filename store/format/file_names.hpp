// The names of the files and folders in a store, and the ids of attempts, with which most of those
// names begin. Each file thus names its one writer. Readers ignore names that they do not know.
// docs/internals/store-format.md shows the tree.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <waypost/types.hpp>

#include "store/base/files.hpp"

namespace waypost::store {

/// The fixed names in an experiment's folder.
inline constexpr std::string_view experiment_document = "experiment.json";
inline constexpr std::string_view checkpoints_folder = "checkpoints";
inline constexpr std::string_view files_folder = "files";
inline constexpr std::string_view artifacts_folder = "artifacts";
/// The folder with a version's files, beside its manifest.
inline constexpr std::string_view artifact_content_folder = "content";
inline constexpr std::string_view uploads_folder = "uploads";
/// The folder, in the store itself, where the processes of a start without a key agree on one.
inline constexpr std::string_view joins_folder = "joins";
/// The file in the store itself that store/index/change_hints.hpp describes.
inline constexpr std::string_view hints_file = ".waypost-changes";
inline constexpr std::string_view journal_suffix = ".journal";
inline constexpr std::string_view database_suffix = ".sqlite";

/// The parts of an id such as `000003-t0-9f2c41d07ab3`. The id holds the role and the rank so that
/// points keep their meaning even if the attempt's start record is lost.
struct AttemptName {
  std::uint64_t number = 0;
  Role role = Role::training;
  int rank = 0;
};

/// Adds a random part, because attempts that start together may share a number.
std::string new_attempt_id(const AttemptName& name);
/// Returns nothing for text that is not an attempt's id.
std::optional<AttemptName> parse_attempt_id(std::string_view id);

/// Returns the attempt that a file or a checkpoint belongs to, which is its name up to the first
/// dot.
std::string_view owner_of(std::string_view file_name);
/// Returns the number before a name's first dash, or 0.
std::uint64_t leading_number(std::string_view name);
/// Returns a new name for a file that `owner` is still writing. `gc` removes such a file once its
/// owner has terminated.
std::string temporary_name(std::string_view owner);

bool is_journal(std::string_view file_name);
bool is_database(std::string_view file_name);
/// Whether a file in a server's folder under `uploads/` is a receipt, which is a copy of another
/// store's ledger.
bool is_receipt(std::string_view file_name);

}  // namespace waypost::store
