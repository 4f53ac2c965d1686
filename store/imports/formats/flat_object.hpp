// Presents a JSON object as a row of named entries, for the JSON formats in json_logs.hpp and for
// the lines of `waypost log -`.
#pragma once

#include <list>
#include <string>
#include <vector>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// The names of nested fields are joined with `/`. A field such as `config` is not flattened, and
/// becomes an entry that holds parameters.
class FlatObject {
 public:
  /// The entries point into `object`, which must outlive them. Throws `invalid` unless it is an
  /// object.
  FlatObject(const Json& object, const TableHints& hints);

  std::vector<std::string> names;
  std::vector<Entry> entries;

 private:
  void add_field(const std::string& name, const Json& value);

  /// The text of values that are not strings. It is a list so that the entries' views stay valid.
  std::list<std::string> texts_;
};

}  // namespace waypost::store::imports
