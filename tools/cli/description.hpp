#pragma once

#include "store/experiment.hpp"
#include "store/json.hpp"

// What `ls` and `show` say of an experiment. Their tables are made from these objects too.
namespace waypost::cli {

/// Needs no points to be decoded.
store::Json describe_briefly(const store::Experiment& experiment);

store::Json describe_fully(store::Experiment& experiment);

/// A field for a table: text as it is, and a dash for null.
std::string cell_of(const store::Json& value);

enum class Extent : std::uint8_t { usual, everything };

/// Prints what `describe_fully` gave, as tables.
void print_description(const store::Json& full, Extent extent);

}  // namespace waypost::cli
