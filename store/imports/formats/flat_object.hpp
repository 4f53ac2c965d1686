#pragma once

#include <list>
#include <string>
#include <vector>

#include "store/imports/rows/columns.hpp"

namespace waypost::store::imports {

/// A JSON object as a row of a table. Nested names are joined with `/`, but a field such as
/// `config` stays whole, as parameters.
class FlatObject {
 public:
  /// The object must outlive this. Throws `invalid` for any other JSON value.
  FlatObject(const Json& object, const TableHints& hints);

  std::vector<std::string> names;
  std::vector<Entry> entries;

 private:
  void add_field(const std::string& name, const Json& value);

  std::list<std::string> texts_;
};

}  // namespace waypost::store::imports
