#include "tools/query/sql/sql_rewriter.hpp"

#include <algorithm>
#include <optional>
#include <set>
#include <vector>

#include "store/base/text.hpp"
#include "tools/query/sql/sql_tokens.hpp"

namespace waypost::query {
namespace {

/// Returns whether `words`, which has a space before and after each word, holds the token in any
/// case.
bool is_one_of(std::string_view token, std::string_view words) {
  return !token.empty() &&
         words.find(concat(" ", store::lower_case(token), " ")) != std::string_view::npos;
}

/// The keywords that an expression can follow, and two that end one. Any other is read as a name,
/// which leaves it as it is.
constexpr std::string_view expression_keywords =
    " all and as between by distinct else escape from glob having in is isnull like limit match not"
    " notnull offset on or regexp select then values when where ";
constexpr std::string_view numeric_functions =
    " abs acos acosh asin asinh atan atan2 atanh ceil ceiling cos cosh degrees exp floor format ln"
    " log log10 log2 max min mod pow power printf radians round sign sin sinh sqrt tan tanh trunc ";

/// An expression that binds at least as tightly as `<`, or a keyword or symbol between two of them.
struct Term {
  /// Returns a term that is NaN exactly if its own value is, whatever the text is made of.
  static Term opaque(const std::string& text) { return {text, {text}}; }

  [[nodiscard]] bool is(std::string_view words) const { return is_one_of(text, words); }

  /// Returns the text, with the check for NaN that it needs.
  [[nodiscard]] std::string sql() const {
    if (!is_computed || inputs.empty()) return text;
    std::string list;
    for (const std::string& input : inputs) list += concat(list.empty() ? "" : ", ", input);
    return concat("(iif('NaN' IN (", list, "), 'NaN', ", text, "))");
  }

  void add_computed(std::string_view before, const Term& operand) {
    text += concat(before, " ", operand.text);
    inputs.insert(operand.inputs.begin(), operand.inputs.end());
    is_computed = true;
  }

  std::string text{};
  /// The term is NaN if one of these expressions is. So a formula is checked once as a whole,
  /// however deep it is.
  std::set<std::string> inputs{};
  /// Whether the text applies arithmetic to the inputs, and so would turn 'NaN' into 0.
  bool is_computed = false;
  bool is_expression = true;
};

using Terms = std::span<const Term>;

std::string sql_of(Terms terms) {
  std::string text;
  for (const Term& term : terms) text += concat(text.empty() ? "" : " ", term.sql());
  return text;
}

Terms up_to(Terms terms, std::string_view words) {
  return {terms.begin(),
          std::ranges::find_if(terms, [&](const Term& one) { return one.is(words); })};
}

std::vector<Terms> split_list(Terms terms) {
  std::vector<Terms> items{up_to(terms, " , ")};
  while (items.back().size() < terms.size()) {
    terms = terms.subspan(items.back().size() + 1);
    items.push_back(up_to(terms, " , "));
  }
  return items;
}

/// Returns an item of a list as one term.
Term term_of(Terms item) {
  return item.size() == 1 ? item.front() : Term::opaque(concat("(", sql_of(item), ")"));
}

std::string unquoted(const std::string& name) {
  return store::lower_case(name.find_first_of("'\"`[") == 0 ? name.substr(1, name.size() - 2)
                                                            : name);
}

constexpr std::string_view compound_operators = " union except intersect ";

/// One item of the list after `SELECT`.
struct ResultColumn {
  Term expression;
  /// The alias in lower case and without quotes, if there is one.
  std::optional<std::string> alias;
  /// The column's number as `ORDER BY` would give it. It is empty from the first `*` on.
  std::string number;
};

/// Returns the result columns of the first `SELECT` among `terms`, or none if there is no `SELECT`.
std::vector<ResultColumn> result_columns(Terms terms) {
  std::vector<ResultColumn> columns;
  terms = terms.subspan(up_to(terms, " select ").size());
  if (terms.empty()) return columns;
  terms = up_to(terms.subspan(terms[1].is(" all distinct ") ? 2 : 1), compound_operators);
  bool has_star = false;
  for (const Terms item : split_list(up_to(terms, " from where group order limit ; "))) {
    const std::size_t size = item.size();
    const bool has_as = size > 2 && item[size - 2].is(" as ");
    const bool has_alias =
        has_as || (size > 1 && item[size - 2].is_expression && item.back().is_expression);
    has_star = has_star || item.back().text.ends_with('*');
    columns.push_back({term_of(item.first(size - (has_alias ? 1 : 0) - (has_as ? 1 : 0))),
                       has_alias ? std::optional(unquoted(item.back().text)) : std::nullopt,
                       has_star ? "" : std::to_string(columns.size() + 1)});
  }
  return columns;
}

/// Returns a sort key that puts NaN last in a descending order, where only NULL follows the
/// numbers.
Term nan_as_null(const Term& key) { return Term::opaque(concat("nullif(", key.sql(), ", 'NaN')")); }

/// Rewrites the descending keys of the `ORDER BY` among `terms`. A key that is the number or the
/// alias of a result column is replaced by that column's expression. A number that counts the
/// columns of a `*` stays, and so do the keys of a compound query, which may not be expressions.
void sort_nan_last(std::vector<Term>& terms) {
  if (up_to(terms, compound_operators).size() < terms.size()) return;
  const std::vector<ResultColumn> columns = result_columns(terms);
  for (std::size_t at = up_to(terms, " order ").size() + 2; at + 1 < terms.size(); ++at) {
    Term& key = terms[at];
    if (!terms[at - 1].is(" by , ") || !terms[at + 1].is(" desc ")) continue;
    const auto meant = std::ranges::find_if(columns, [&](const ResultColumn& column) {
      return column.number == key.text || column.alias == unquoted(key.text);
    });
    if (meant != columns.end() || !key.inputs.empty())
      key = nan_as_null(meant == columns.end() ? key : meant->expression);
  }
}

/// Returns the number of the result column that a key of a compound query means, or an empty string
/// if that is unclear. Like SQLite, this tries each `SELECT` in turn, and aliases first.
std::string compound_column(const Term& key, Terms query, std::span<const std::string> headings) {
  if (store::parse_number<std::size_t>(key.text)) return key.text;
  for (; !query.empty(); query = query.subspan(1 + up_to(query.subspan(1), " select ").size())) {
    const std::vector<ResultColumn> columns = result_columns(query);
    for (const ResultColumn& column : columns) {
      if (column.alias == unquoted(key.text)) return column.number;
    }
    for (const ResultColumn& column : columns) {
      if (unquoted(column.expression.text) == unquoted(key.text)) return column.number;
    }
    // The headings name the columns of the first SELECT, with those of a `*`.
    for (std::size_t index = 0; index < headings.size(); ++index) {
      if (store::lower_case(headings[index]) == unquoted(key.text))
        return std::to_string(index + 1);
    }
  }
  return {};
}

/// Returns a whole statement as text. A compound query with a descending key becomes a table
/// expression, so that its `ORDER BY` stands outside and can use `nan_as_null`. Only the outermost
/// query can be rewritten so, because the columns lose their names.
std::string statement_sql(Terms terms, std::span<const std::string> headings) {
  const Terms query = up_to(terms, " order ");
  const Terms ordering = up_to(terms.subspan(query.size()), " limit ; ");
  if (up_to(query, compound_operators).size() == query.size() || query[0].is(" explain ") ||
      up_to(ordering, " desc ").size() == ordering.size())
    return sql_of(terms);
  std::string keys;
  for (const Terms item : split_list(ordering.subspan(2))) {
    const Terms modifiers = item.subspan(up_to(item, " asc desc nulls ").size());
    const std::string number =
        compound_column(term_of(item.first(item.size() - modifiers.size())), query, headings);
    if (number.empty()) return sql_of(terms);
    const Term key = Term::opaque("c" + number);
    const bool is_descending = !modifiers.empty() && modifiers[0].is(" desc ");
    keys += concat(", ", (is_descending ? nan_as_null(key) : key).text, " ", sql_of(modifiers));
  }
  std::string names = "c1";
  for (std::size_t number = 2; number <= headings.size(); ++number) names += concat(", c", number);
  return concat("WITH compound_rows(", names, ") AS (", sql_of(query),
                ") SELECT * FROM compound_rows ORDER BY", keys.substr(1), " ",
                sql_of(terms.subspan(query.size() + ordering.size())));
}

/// Rewrites `avg`, `max`, `sum` or `total`. `window` has the call's `FILTER` and `OVER` clauses.
Term aggregate_call(const std::string& name, Terms arguments, const std::string& window) {
  const bool has_quantifier = arguments.front().is(" all distinct ");
  const std::string value =
      term_of(up_to(arguments.subspan(has_quantifier ? 1 : 0), " order ")).sql();
  if (is_one_of(name, " max ")) {
    return Term::opaque(concat("coalesce(max(nullif(", value, ", 'NaN'))", window, ", iif(count(",
                               value, ")", window, ", 'NaN', NULL))"));
  }
  // Over both infinities, SQLite gives NULL.
  return Term::opaque(concat("coalesce(iif(total(is_nan(", value, "))", window, ", NULL, ", name,
                             "(", sql_of(arguments), ")", window, "), iif(count(", value, ")",
                             window, ", 'NaN', NULL))"));
}

/// Rewrites a `CAST`, whose `arguments` are an expression, `AS` and a type.
Term cast_call(Terms arguments) {
  const Terms value = up_to(arguments, " as ");
  const std::string type = sql_of(arguments.subspan(value.size()));
  const auto mentions = [&](const char* word) {
    return store::lower_case(type).find(word) != std::string::npos;
  };
  if (mentions("text") || mentions("char") || mentions("lob"))
    return Term::opaque(concat("CAST(", sql_of(arguments), ")"));
  Term cast;
  cast.add_computed("CAST(", term_of(value));
  cast.text += concat(" ", type, ")");
  return cast;
}

Term function_call(const std::string& name, Terms arguments, const std::string& window) {
  const std::vector<Terms> items = split_list(arguments);
  const bool has_one = !arguments.empty() && items.size() == 1;
  if (is_one_of(name, " cast ")) return cast_call(arguments);
  if (has_one && is_one_of(name, " avg max sum total "))
    return aggregate_call(name, arguments, window);
  if (arguments.empty() || !is_one_of(name, numeric_functions) ||
      (has_one && is_one_of(name, " min ")))
    return Term::opaque(concat(name, "(", sql_of(arguments), ")", window));
  Term call{name};
  for (const Terms& item : items)
    call.add_computed(&item == items.data() ? "(" : ",", term_of(item));
  call.text += ")";
  return call;
}

/// A recursive-descent parser that knows only the operators which it rewrites.
class NanRewriter {
 public:
  explicit NanRewriter(std::string_view statement) : tokens_(sql_tokens(statement)) {}

  /// Parses terms up to one of the tokens in `closing`, which is consumed too.
  std::vector<Term> sequence(std::string_view closing) {
    std::vector<Term> terms;
    while (!peek().empty() && !is_at(closing)) {
      if (!is_at(" ( + - ~ ") && (!is_sql_atom(peek()) || is_at(expression_keywords))) {
        terms.push_back({.text = take(), .is_expression = false});
      } else {
        // What follows IN is a list or a table, and no operand.
        terms.push_back(!terms.empty() && terms.back().is(" in ") ? primary() : comparison());
      }
    }
    take();
    sort_nan_last(terms);
    return terms;
  }

 private:
  [[nodiscard]] std::string_view peek(std::size_t ahead = 0) const {
    return next_ + ahead < tokens_.size() ? tokens_[next_ + ahead] : std::string_view();
  }
  [[nodiscard]] bool is_at(std::string_view words) const { return is_one_of(peek(), words); }
  std::string take() {
    std::string token(peek());
    ++next_;
    return token;
  }

  /// Parses `a < b` and the like, and adds that the greater side is not NaN. The comparison itself
  /// stays, so that SQLite can still use it to skip chunks.
  Term comparison() {
    Term left = arithmetic();
    while (is_at(" < <= > >= ")) {
      const std::string relation = take();
      const Term right = arithmetic();
      const Term& greater = relation.starts_with('>') ? left : right;
      const std::string text = concat(left.sql(), " ", relation, " ", right.sql());
      left = {greater.inputs.empty() ? text
                                     : concat("(", text, " AND ", greater.sql(), " IS NOT 'NaN')")};
    }
    return left;
  }

  Term arithmetic() {
    Term formula = operand();
    while (is_at(" + - * / % & | << >> ")) {
      const std::string symbol = take();
      formula.add_computed(" " + symbol, operand());
    }
    return formula;
  }

  Term operand() {
    if (is_at(" + - ~ ")) {
      const std::string sign = take();
      Term with_sign;
      with_sign.add_computed(sign, operand());
      return with_sign;
    }
    if (is_at(" not ")) {
      take();
      return {"NOT " + comparison().sql()};
    }
    Term term = primary();
    while (is_at(" || -> ->> collate ")) {
      const std::string symbol = take();
      const std::string text = concat(term.sql(), " ", symbol, " ", operand().sql());
      term = symbol.starts_with("->") ? Term::opaque(text) : Term{text};
    }
    return term;
  }

  Term primary() {
    std::string name = take();
    if (name == "(") return parenthesized();
    if (is_one_of(name, " case "))
      return Term::opaque(concat("CASE ", sql_of(sequence(" end ")), " END"));
    if (is_sql_number(name)) return {name};
    while (peek() == ".") {
      name += take();
      name += take();
    }
    if (peek() != "(") return Term::opaque(name);
    take();
    const std::vector<Term> arguments = sequence(" ) ");
    // What looked like a call is the name and the columns of a table that WITH defines.
    if (is_at(" as ") && is_one_of(peek(1), " ( not materialized "))
      return {concat(name, "(", sql_of(arguments), ")")};
    return function_call(name, arguments, window_clauses());
  }

  Term parenthesized() {
    const std::vector<Term> terms = sequence(" ) ");
    if (terms.size() == 1) {
      Term inner = terms.front();
      inner.text = concat("(", inner.text, ")");
      return inner;
    }
    const std::string text = concat("(", sql_of(terms), ")");
    const bool is_row = split_list(terms).size() > 1 && !terms.front().is(" select with ");
    return is_row ? Term{text} : Term::opaque(text);
  }

  std::string window_clauses() {
    std::string text;
    while (is_at(" filter over ") &&
           (peek(1) == "(" || (is_at(" over ") && is_sql_atom(peek(1))))) {
      text += concat(" ", take(), " ");
      const std::string name = take();
      text += name == "(" ? concat("(", sql_of(sequence(" ) ")), ")") : name;
    }
    return text;
  }

  std::vector<std::string_view> tokens_;
  std::size_t next_ = 0;
};

}  // namespace

std::string with_nan_arithmetic(std::string_view statement, std::span<const std::string> headings) {
  return statement_sql(NanRewriter(statement).sequence(""), headings);
}

}  // namespace waypost::query
