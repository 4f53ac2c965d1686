#pragma once

#include <functional>
#include <string>
#include <vector>

#include "store/logged_files.hpp"

namespace waypost::agent {

/// Keeps API keys out of the store. A key turns up in the script that passes it, in a printed
/// config or in a patch, and becomes as many asterisks, so a file keeps its size and layout.
class Redactor {
 public:
  /// One of fewer than 8 bytes is no secret, and would mask ordinary words.
  explicit Redactor(const std::vector<std::string>& api_keys);

  [[nodiscard]] std::string masked(std::string text) const;
  /// Gives `take` what `read` gives, masked also where a key lies across two blocks.
  void pass_masked(const std::function<void(const store::BlockSink&)>& read,
                   const store::BlockSink& take) const;

 private:
  std::vector<std::string> secrets_;
  std::size_t longest_ = 0;
};

}  // namespace waypost::agent
