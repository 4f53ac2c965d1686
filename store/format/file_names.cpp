#include "store/format/file_names.hpp"

#include "store/base/hash.hpp"
#include "store/base/text.hpp"

namespace waypost::store {

std::string new_attempt_id(const AttemptName& name) {
  return concat(zero_padded(name.number, 6), name.role == Role::training ? "-t" : "-e", name.rank,
                "-", random_hex(12));
}

std::optional<AttemptName> parse_attempt_id(std::string_view id) {
  const std::size_t first_dash = id.find('-');
  const std::size_t last_dash = id.rfind('-');
  if (first_dash == std::string_view::npos || last_dash < first_dash + 3) return std::nullopt;
  const char role = id[first_dash + 1];
  const auto rank = parse_number<int>(id.substr(first_dash + 2, last_dash - first_dash - 2));
  if (!rank || (role != 't' && role != 'e')) return std::nullopt;
  return AttemptName{.number = leading_number(id),
                     .role = role == 't' ? Role::training : Role::evaluator,
                     .rank = *rank};
}

std::string_view owner_of(std::string_view file_name) {
  return file_name.substr(0, file_name.find('.'));
}

std::uint64_t leading_number(std::string_view name) {
  return parse_number<std::uint64_t>(name.substr(0, name.find('-'))).value_or(0);
}

std::string temporary_name(std::string_view owner) {
  return concat(owner, ".", random_hex(12), temporary_suffix);
}

// The leading number keeps out what copying tools leave beside files, such as `._NAME`.
bool is_journal(std::string_view file_name) {
  return file_name.ends_with(journal_suffix) && leading_number(file_name) > 0;
}

bool is_database(std::string_view file_name) {
  return file_name.ends_with(database_suffix) && leading_number(file_name) > 0;
}

bool is_receipt(std::string_view file_name) {
  return file_name.starts_with("receipt.") && file_name.ends_with(".json");
}

}  // namespace waypost::store
