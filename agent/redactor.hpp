#pragma once

#include <functional>
#include <set>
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

  /// A key's length and 40 bits of its hash: enough for another process to recognize it, and far
  /// too little to recover it. Empty for one that is no secret.
  static std::string print_of(const std::string& api_key);
  /// Also masks that key. No other thread may be using the redactor.
  void add_print(const std::string& print);

  [[nodiscard]] std::string masked(std::string text) const;
  /// Gives `take` what `read` gives, masked also where a key lies across two blocks.
  void pass_masked(const std::function<void(const store::BlockSink&)>& read,
                   const store::BlockSink& take) const;

 private:
  std::vector<std::string> secrets_;
  /// Lengths and hashes.
  std::set<std::pair<std::size_t, std::uint64_t>> prints_;
  std::size_t longest_ = 0;
};

}  // namespace waypost::agent
