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

}  // namespace waypost::cli
