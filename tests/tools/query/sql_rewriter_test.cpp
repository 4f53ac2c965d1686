// The rewriting of queries for NaN. Each case runs in SQLite, over a table of four rows.
#include "tools/query/sql/sql_rewriter.hpp"

#include <catch2/catch_test_macros.hpp>

#include "store/base/sqlite.hpp"
#include "tools/query/sql/sql_functions.hpp"
#include "tools/query/sql/sql_tokens.hpp"

namespace waypost::test {
namespace {

/// Returns the last column of the rewritten query's rows, joined by commas.
std::string rewritten_answer(const std::string& sql, const std::vector<std::string>& headings) {
  const auto database = store::sqlite::Connection::temporary();
  query::add_sql_functions(database.handle());
  database.execute("CREATE TABLE t(k, v); INSERT INTO t VALUES (1, 2), (2, 'NaN'), (3, 7), (4, 2)");
  database.execute("CREATE TABLE answer(" + std::string(headings.size() == 1 ? "v" : "k, v") +
                   "); INSERT INTO answer " + query::with_nan_arithmetic(sql, headings));
  store::sqlite::Statement joined(database, "SELECT group_concat(v) FROM answer");
  REQUIRE(joined.run({}));
  return std::string(std::get<std::string_view>(joined.row().front()));
}

struct RewriteCase {
  std::string sql;
  std::string answer;
  std::vector<std::string> headings{"v"};
};

TEST_CASE("the text 'NaN' acts as a NaN", "[unit]") {
  const std::vector<RewriteCase> cases{
      {"SELECT v * 2 + 1 FROM t", "5,NaN,15,5"},
      {"SELECT abs(-v) FROM t", "2,NaN,7,2"},
      {"SELECT v FROM t WHERE v > 2", "7"},
      {"SELECT sum(v) FROM t", "NaN"},
      {"SELECT max(v) FROM t", "7"},
      {"SELECT max(v) FROM t WHERE k = 2", "NaN"},
      {"SELECT v FROM t ORDER BY v DESC", "7,2,2,NaN"},
      {"SELECT -v AS v FROM t ORDER BY 1 DESC", "-2,-2,-7,NaN"},
      {"SELECT v FROM t UNION SELECT 5 ORDER BY v", "2,5,7,NaN"},
      {"SELECT v FROM t UNION SELECT 5 ORDER BY v DESC", "7,5,2,NaN"},
      {"SELECT v FROM t UNION ALL SELECT 5 ORDER BY 1 DESC LIMIT 1, 2;", "5,2"},
      {"SELECT v + 1 FROM t EXCEPT SELECT 3 ORDER BY v + 1 DESC", "8,NaN", {"v + 1"}},
      {"SELECT 5 UNION SELECT v AS x FROM t ORDER BY x DESC NULLS LAST", "7,5,2,NaN", {"5"}},
      {"WITH u AS (SELECT * FROM t) SELECT * FROM u INTERSECT SELECT * FROM t ORDER BY v DESC, k",
       "7,2,2,NaN",
       {"k", "v"}},
      {"SELECT v AS k, k AS v FROM t UNION SELECT 2, 9 ORDER BY k DESC, 2 DESC",
       "3,9,4,1,2",
       {"k", "v"}}};
  for (const auto& [sql, answer, headings] : cases) {
    CAPTURE(sql);
    CHECK(rewritten_answer(sql, headings) == answer);
  }
}

TEST_CASE("quotes, numbers and operators are one token each", "[unit]") {
  const std::vector<std::pair<std::string_view, std::vector<std::string_view>>> cases{
      {"'it''s'||\"a b\"", {"'it''s'", "||", "\"a b\""}},
      {".5e+1-0x1e+a", {".5e+1", "-", "0x1e", "+", "a"}},
      {"a/* b */->>[c d]-- e", {"a", "->>", "[c d]"}},
      {"x'0a'<='open", {"x'0a'", "<=", "'open"}}};
  for (const auto& [sql, tokens] : cases) CHECK(query::sql_tokens(sql) == tokens);
}

}  // namespace
}  // namespace waypost::test
