#include "tools/query/filter.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "tools/query/upload_annotator.hpp"

namespace waypost::query {
namespace {

constexpr std::string_view blanks = " \t\r\n";
constexpr std::string_view comparison_signs = "<>=!";

/// Removes the first condition from `rest`, and returns it without its quotes.
std::string take_condition(std::string_view& rest) {
  std::string term;
  bool is_after_sign = false;
  while (!rest.empty()) {
    const char first = rest.front();
    if (blanks.find(first) != std::string_view::npos) {
      rest = store::trim(rest);
      if (!is_after_sign && rest.find_first_of(comparison_signs) != 0) break;
      continue;
    }
    // An apostrophe inside a word is only a character.
    const bool opens_quote = (first == '"' || first == '\'') && (term.empty() || is_after_sign);
    const std::size_t end = opens_quote ? rest.find(first, 1) : 0;
    if (end == std::string_view::npos)
      throw Error(ErrorKind::invalid, concat(store::in_quotes(rest), " lacks its closing quote"));
    term += opens_quote ? rest.substr(1, end - 1) : rest.substr(0, 1);
    is_after_sign = comparison_signs.find(first) != std::string_view::npos;
    rest.remove_prefix(end + 1);
  }
  return term;
}

}  // namespace

std::vector<Condition> parse_filter(std::string_view text) {
  const std::string plain = store::with_plain_spaces(std::string(text));
  std::vector<Condition> conditions;
  for (std::string_view rest = store::trim(plain); !rest.empty();) {
    const std::string term = take_condition(rest);
    if (term.find_first_of("<>=") == std::string::npos || term.ends_with('=')) {
      throw Error(ErrorKind::invalid,
                  concat(store::in_quotes(term), " is no condition; a filter looks like ",
                         "'state=finished lr<0.01 name=\"first try*\"', and all of it must hold"));
    }
    conditions.emplace_back(term, Field::Kind::any);
  }
  // An empty filter is more likely a shell variable that was never set than a wish for everything.
  if (conditions.empty()) throw Error(ErrorKind::invalid, "the filter is empty");
  return conditions;
}

bool asks_for_archived(const std::vector<Condition>& conditions) {
  return std::ranges::any_of(
      conditions, [](const Condition& one) { return one.field().column_name() == "archived"; });
}

Matches find_matches(const store::Store& store, std::vector<Condition> conditions) {
  const bool takes_archived = asks_for_archived(conditions);
  std::vector<std::pair<std::int64_t, std::string>> found;
  bool is_stale = false;
  bool has_seen_any = false;
  const auto test = [&](const store::Summary& summary) {
    if (summary.is_archived && !takes_archived) return;
    has_seen_any = true;
    for (Condition& condition : conditions) is_stale |= condition.field().consider(summary);
    if (std::ranges::all_of(conditions, [&](const auto& one) { return one.holds_for(summary); }))
      found.emplace_back(summary.created_ms, summary.key);
  };
  const bool needs_ledgers = std::ranges::any_of(
      conditions, [](const Condition& one) { return one.field().column_name() == "unsent"; });
  Matches matches;
  // A later experiment may change what a name means, and then all are tested again.
  do {
    found.clear();
    matches.failures = needs_ledgers ? for_each_annotated_summary(store, test)
                                     : store::for_each_summary(store, test);
  } while (std::exchange(is_stale, false));
  for (const Condition& condition : conditions) {
    if (has_seen_any) condition.field().require();
  }
  std::ranges::sort(found);
  for (auto& [created_ms, key] : found) matches.keys.push_back(std::move(key));
  return matches;
}

}  // namespace waypost::query
