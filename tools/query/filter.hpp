// The filter of `--where`, such as `state=finished lr<0.01 tag=sweep`. Every command that takes
// keys chooses experiments with it, and so does Python. The viewer's page has the same rules, in
// tools/ui/assets/fields.js.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "store/index/store.hpp"
#include "tools/query/field.hpp"

namespace waypost::query {

/// Splits a filter into its conditions, at the spaces that are neither in quotes nor beside a
/// comparison. Throws `invalid` for a word that is no condition, and for a quote that is not
/// closed.
std::vector<Condition> parse_filter(std::string_view text);

/// Whether one of the conditions is about the column `archived`. Unless one is, archived
/// experiments are left out.
bool asks_for_archived(const std::vector<Condition>& conditions);

struct Matches {
  /// Oldest first.
  std::vector<std::string> keys;
  /// "KEY: REASON" for each experiment that cannot be opened, and so was not tested.
  std::vector<std::string> failures;
};

/// Returns the experiments that meet all of the conditions. Throws `not_found` or `invalid` for a
/// name that no experiment has, or that is ambiguous.
Matches find_matches(const store::Store& store, std::vector<Condition> conditions);

}  // namespace waypost::query
