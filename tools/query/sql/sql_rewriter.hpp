// Makes NaN behave in SQL. SQLite cannot hold a NaN, so the tables have the text 'NaN', which
// SQLite would count as 0 and compare as greater than any number. The rewriter adds checks to a
// statement, and leaves its meaning alone wherever there is no NaN.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace waypost::query {

/// Rewrites a statement so that the text 'NaN' acts as a NaN:
/// - Arithmetic, numeric functions, casts to numbers, `sum`, `total` and `avg` give 'NaN'.
/// - `<`, `<=`, `>` and `>=` are false.
/// - The aggregate `max` skips it, as `min` already does, unless there is nothing else.
/// - `ORDER BY` puts it last in a descending order too, except in a compound subquery.
///
/// SQLite must have accepted the statement, and `headings` are the names that it gave the columns.
/// The result may have other headings, and needs the functions of sql_functions.hpp.
std::string with_nan_arithmetic(std::string_view statement, std::span<const std::string> headings);

}  // namespace waypost::query
