#pragma once

#include "store/base/json.hpp"

namespace waypost::cli {

/// A field for a table: text as it is, and a dash for null.
std::string cell_of(const store::Json& value);
std::string rounded_cell_of(const store::Json& value);

enum class Verbosity : std::uint8_t { usual, everything };

/// Prints what `query::describe` gave, as tables. Its metrics may each have a `sparkline`.
void print_description(const store::Json& full, Verbosity extent);

}  // namespace waypost::cli
