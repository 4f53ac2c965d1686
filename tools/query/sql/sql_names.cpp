#include "tools/query/sql/sql_names.hpp"

#include <sqlite3.h>

#include <algorithm>

#include "store/base/sqlite.hpp"
#include "store/base/text.hpp"
#include "tools/query/sql/sql_functions.hpp"
#include "tools/query/sql/sql_tokens.hpp"

namespace waypost::query {
namespace {

/// A virtual table that is planned and never read.
struct PlannedTable : sqlite3_vtab {
  SqlTable table;
  std::map<NamesInQuery::Asked, NamesInQuery::Use>* asked;
};

std::vector<std::string> texts_equal_to(sqlite3_index_info* info, int column) {
  std::vector<std::string> texts;
  for (int index = 0; index < info->nConstraint; ++index) {
    const auto& constraint = info->aConstraint[index];
    const bool is_equality =
        constraint.op == SQLITE_INDEX_CONSTRAINT_EQ || constraint.op == SQLITE_INDEX_CONSTRAINT_IS;
    sqlite3_value* value = nullptr;
    if (constraint.iColumn == column && is_equality &&
        sqlite3_stricmp(sqlite3_vtab_collation(info, index), "BINARY") == 0 &&
        sqlite3_vtab_rhs_value(info, index, &value) == SQLITE_OK &&
        sqlite3_value_type(value) == SQLITE_TEXT)
      texts.emplace_back(reinterpret_cast<const char*>(sqlite3_value_text(value)));
  }
  return texts;
}

/// SQLite calls this to plan a scan, and shows it the constants that the columns are compared with.
int collect_names(sqlite3_vtab* base, sqlite3_index_info* info) {
  constexpr int name_column = 1;
  constexpr int context_column = 2;
  const auto& planned = *static_cast<PlannedTable*>(base);
  const std::string_view table = planned.table.name;
  const std::vector<std::string> contexts = texts_equal_to(info, context_column);
  const auto context = contexts.empty() ? std::nullopt : std::optional(contexts.front());
  for (const std::string& name : texts_equal_to(info, name_column)) {
    if (table == "params") (*planned.asked)[{name, std::nullopt}].is_parameter = true;
    if (table == "metrics" || table == "points") (*planned.asked)[{name, context}].is_metric = true;
  }
  return SQLITE_OK;
}

sqlite3_module make_planning_module() {
  sqlite3_module module{};
  module.xConnect = [](sqlite3* connection, void* given, int, const char* const*,
                       sqlite3_vtab** table, char**) {
    auto* const planned = static_cast<PlannedTable*>(given);
    *table = planned;
    return sqlite3_declare_vtab(connection,
                                concat("CREATE TABLE x", planned->table.columns).c_str());
  };
  module.xDisconnect = [](sqlite3_vtab*) { return SQLITE_OK; };
  module.xBestIndex = collect_names;
  return module;
}

/// Returns a token in lower case, or an empty string past the end.
std::string lower_token(const std::vector<std::string_view>& tokens, std::size_t at) {
  return at < tokens.size() ? store::lower_case(tokens[at]) : "";
}

/// The planner does not show the values of `IN`. This turns `name IN ('a', 'b')` into
/// `(name IS 'a' AND name IS 'b')`, which is good only for planning.
std::string with_lists_of_names_spelled_out(const std::string& query) {
  const std::vector<std::string_view> tokens = sql_tokens(query);
  const auto word_at = [&](std::size_t at) { return lower_token(tokens, at); };
  std::string text;
  for (std::size_t at = 0; at < tokens.size(); ++at) {
    const std::size_t name = word_at(at + 1) == "." ? at + 2 : at;
    std::size_t end = name + 2;
    std::string choices;
    if (word_at(name) == "name" && word_at(name + 1) == "in") {
      const std::string column = name == at ? "name" : concat(tokens[at], ".name");
      for (; word_at(end) == (choices.empty() ? "(" : ",") && word_at(end + 1).starts_with('\'');
           end += 2)
        choices += concat(choices.empty() ? "(" : " AND ", column, " IS ", tokens[end + 1]);
    }
    if (!choices.empty() && word_at(end) == ")") {
      text += choices;
      at = end;
    }
    text += concat(tokens[at], " ");
  }
  return text;
}

}  // namespace

NamesInQuery::NamesInQuery(const std::string& query, std::span<const SqlTable> tables) {
  static const sqlite3_module module = make_planning_module();
  std::vector<PlannedTable> planned;
  planned.reserve(tables.size());
  const auto database = store::sqlite::Connection::temporary();
  add_sql_functions(database.handle());
  for (const SqlTable& table : tables) {
    planned.push_back({{}, table, &asked_});
    sqlite3_create_module(database.handle(), table.name, &module, &planned.back());
  }
  sqlite3_stmt* statement = nullptr;
  sqlite3_prepare_v2(database.handle(), with_lists_of_names_spelled_out(query).c_str(), -1,
                     &statement, nullptr);
  sqlite3_finalize(statement);
}

template <typename Series>
void NamesInQuery::consider_series(const std::vector<Series>& all) {
  has_considered_ = true;
  for (auto& [asked, use] : asked_) {
    if (!use.is_metric) continue;
    const auto& [name, context] = asked;
    for (const Series& one : all) {
      if (one.name == name) {
        use.is_found = use.is_found || !context || one.key.context == *context;
      } else if (name.ends_with(one.key.name) && label_of(one.key) == name) {
        // Two series have this label, and the lookup's error names them.
        store::SeriesLookup lookup(name);
        lookup.consider(all);
        lookup.require();
      }
    }
  }
  if (are_all_found()) return;
  for (const Series& one : all) metrics_.insert(one.name);
}

void NamesInQuery::consider(const std::vector<store::NamedSeries>& series) {
  consider_series(series);
}

void NamesInQuery::consider(const store::Summary& summary) {
  consider_series(summary.metrics);
  if (are_all_found()) return;
  for (const store::Parameter& parameter : summary.params) parameters_.insert(parameter.name);
  for (auto& [asked, use] : asked_)
    use.is_found = use.is_found || (use.is_parameter && parameters_.contains(asked.first));
}

bool NamesInQuery::are_all_found() const {
  return std::ranges::all_of(asked_, [](const auto& one) { return one.second.is_found; });
}

void NamesInQuery::require() const {
  for (const auto& [asked, use] : asked_) {
    if (use.is_found || !has_considered_) continue;
    const auto& [name, context] = asked;
    throw Error(
        ErrorKind::not_found,
        concat("there is no ", use.is_metric ? "metric " : "parameter ", store::in_quotes(name),
               context ? " with the context " + store::in_quotes(*context) : "",
               store::suggestion_for(store::label_of({name, context.value_or("")}),
                                     use.is_metric ? metrics_ : parameters_)));
  }
}

}  // namespace waypost::query
