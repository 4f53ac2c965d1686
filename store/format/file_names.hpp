#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <waypost/types.hpp>

#include "store/base/files.hpp"

// The names inside an experiment's folder.
namespace waypost::store {

inline constexpr std::string_view experiment_document = "experiment.json";
inline constexpr std::string_view checkpoints_folder = "checkpoints";
inline constexpr std::string_view files_folder = "files";
inline constexpr std::string_view uploads_folder = "uploads";
/// In the store itself: where the processes of a start without a key agree on one.
inline constexpr std::string_view joins_folder = "joins";
inline constexpr std::string_view journal_suffix = ".journal";
inline constexpr std::string_view database_suffix = ".sqlite";

/// What an id such as `000003-t0-9f2c41d07ab3` says. Role and rank are in it so that points keep
/// their meaning even if the attempt's start record is lost.
struct AttemptName {
  std::uint64_t number = 0;
  Role role = Role::training;
  int rank = 0;
};

std::string new_attempt_id(const AttemptName& name);
std::optional<AttemptName> parse_attempt_id(std::string_view id);

/// The attempt that a file or checkpoint belongs to: its name up to the first dot.
std::string_view owner_of(std::string_view file_name);
/// The number that a name starts with, or 0.
std::uint64_t leading_number(std::string_view name);
std::string temporary_name(std::string_view owner);

bool is_journal(std::string_view file_name);
bool is_database(std::string_view file_name);
/// In a server's folder under `uploads/`: what another ledger knew.
bool is_receipt(std::string_view file_name);

}  // namespace waypost::store
