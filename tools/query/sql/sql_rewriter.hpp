#pragma once

#include <string>
#include <string_view>

namespace waypost::query {

/// SQLite cannot hold a NaN, so the tables have the text 'NaN', which SQLite would count as 0 and
/// compare as greater than any number. This rewrites a statement so that the text acts as a NaN:
///
/// - Arithmetic, numeric functions, casts to numbers, `sum`, `total` and `avg` give 'NaN'.
/// - `<`, `<=`, `>` and `>=` are false.
/// - The aggregate `max` skips it, as `min` already does, unless there is nothing else.
/// - `ORDER BY` puts it last in a descending order too.
///
/// SQLite must have accepted the statement. The result needs the functions of sql_functions.hpp.
std::string with_nan_arithmetic(std::string_view statement);

}  // namespace waypost::query
