// Searches a file that is stored whole, such as a checkpoint, for secrets. Masking would corrupt
// such a file, so one that holds a secret is kept from leaving the store instead. The search runs
// beside the hashing of every checkpoint, and must stay much cheaper than that.
#pragma once

#include <string>
#include <string_view>

#include "store/secrets/redactor.hpp"

namespace waypost::store {

/// Decides whether one file holds a secret. It takes the file block by block, so a caller that
/// hashes or copies the file need not read it twice. One thread at a time may use it.
///
/// The values that the redactor knows and the shapes of tokens are sought in all of the file. A
/// text of up to 256 KiB is also searched for secrets by their names. A credential file such as
/// `.env` always holds one. Compressed content is not searched.
class FileSearch {
 public:
  /// `name` is the file's name or path, which is searched too. The redactor must outlive the
  /// search.
  FileSearch(const Redactor& redactor, std::string name);

  /// Takes the file's next block. A secret that spans two blocks is found.
  void add(std::string_view block);
  /// Call this after the last block.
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
