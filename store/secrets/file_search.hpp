#pragma once

#include <string>
#include <string_view>

#include "store/secrets/redactor.hpp"

namespace waypost::store {

/// Decides whether a file that cannot be masked holds a secret. It is given the file block by
/// block, so it can ride on a pass that reads the file anyway.
///
/// The values that the redactor knows and the shapes of tokens are sought in all of the file. A
/// text of up to 256 KiB is also searched for secrets by their names. A credential file such as
/// `.env` always holds one. Compressed content is not searched.
class FileSearch {
 public:
  /// The redactor must outlive the search.
  FileSearch(const Redactor& redactor, std::string name);

  void add(std::string_view block);
  /// Call it after the last block.
  [[nodiscard]] bool holds_secret() const;

 private:
  const Redactor* redactor_;
  std::string name_;
  bool has_found_;
  /// The last bytes so far, where a secret may have begun that ends in the next block.
  std::string tail_;
  /// The whole file, for as long as it is small.
  std::string start_;
  bool is_small_ = true;
};

}  // namespace waypost::store
