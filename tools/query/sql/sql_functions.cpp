#include "tools/query/sql/sql_functions.hpp"

#include <sqlite3.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>
#include <optional>
#include <vector>

namespace waypost::query {
namespace {

/// The values of a group or a window, oldest first.
using GroupValues = std::deque<double>;
/// An aggregate's formula. It is called with at least one value, and with no NaN.
using Statistic = std::optional<double> (*)(const GroupValues&);

/// Returns nothing for NULL, and NaN for any other value that is not a number.
std::optional<double> number_of(sqlite3_value* value) {
  const int type = sqlite3_value_numeric_type(value);
  if (type == SQLITE_NULL) return std::nullopt;
  return type == SQLITE_INTEGER || type == SQLITE_FLOAT ? sqlite3_value_double(value)
                                                        : std::numeric_limits<double>::quiet_NaN();
}

std::optional<double> median_of(const GroupValues& values) {
  std::vector<double> copy(values.begin(), values.end());
  const auto middle = copy.begin() + (std::ssize(copy) / 2);
  std::ranges::nth_element(copy, middle);
  if (copy.size() % 2 == 1) return *middle;
  return std::midpoint(*std::max_element(copy.begin(), middle), *middle);
}

std::optional<double> deviation_of(const GroupValues& values) {
  if (values.size() < 2) return std::nullopt;
  const auto count = static_cast<long double>(values.size());
  const long double mean = std::accumulate(values.begin(), values.end(), 0.0L) / count;
  long double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return static_cast<double>(std::sqrt(squares / (count - 1)));
}

/// SQLite's memory for one group, which begins as zeros. The final call deletes `values`.
struct GroupSlot {
  GroupValues* values;
};

GroupValues* values_in(sqlite3_context* context) {
  const auto* const slot = static_cast<GroupSlot*>(sqlite3_aggregate_context(context, 0));
  return slot == nullptr ? nullptr : slot->values;
}

void add_value(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  try {
    auto* const slot =
        static_cast<GroupSlot*>(sqlite3_aggregate_context(context, sizeof(GroupSlot)));
    if (slot == nullptr) throw std::bad_alloc();
    if (slot->values == nullptr) slot->values = new GroupValues;
    if (const std::optional<double> number = number_of(*arguments))
      slot->values->push_back(*number);
  } catch (const std::bad_alloc&) {
    sqlite3_result_error_nomem(context);
  }
}

void drop_oldest_value(sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
  if (number_of(*arguments)) values_in(context)->pop_front();
}

template <Statistic statistic>
void return_statistic(sqlite3_context* context) {
  const GroupValues* const values = values_in(context);
  if (values == nullptr || values->empty()) return;
  try {
    const auto nan = std::ranges::find_if(*values, [](double one) { return std::isnan(one); });
    const std::optional<double> result = nan == values->end() ? statistic(*values) : *nan;
    if (!result) return;
    if (std::isnan(*result)) {
      sqlite3_result_text(context, "NaN", -1, SQLITE_STATIC);
    } else {
      sqlite3_result_double(context, *result);
    }
  } catch (const std::bad_alloc&) {
    sqlite3_result_error_nomem(context);
  }
}

template <Statistic statistic>
void add_statistic(sqlite3* connection, const char* name) {
  const auto finish = [](sqlite3_context* context) {
    return_statistic<statistic>(context);
    delete values_in(context);
  };
  sqlite3_create_window_function(connection, name, 1, SQLITE_UTF8, nullptr, add_value, finish,
                                 return_statistic<statistic>, drop_oldest_value, nullptr);
}

}  // namespace

void add_sql_functions(sqlite3* connection) {
  const auto is_nan = [](sqlite3_context* context, int /*count*/, sqlite3_value** arguments) {
    sqlite3_result_int(context, std::isnan(number_of(*arguments).value_or(0)) ? 1 : 0);
  };
  sqlite3_create_function(connection, "is_nan", 1, SQLITE_UTF8 | SQLITE_DETERMINISTIC, nullptr,
                          is_nan, nullptr, nullptr);
  add_statistic<median_of>(connection, "median");
  add_statistic<deviation_of>(connection, "stddev");
}

}  // namespace waypost::query
