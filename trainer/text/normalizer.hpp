// Rewrites text before it is cut into words: the `normalizer` part of a `tokenizer.json`. To
// support another normalizer, add a branch to the constructor.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "trainer/text/tokenizer_parts.hpp"

namespace waypost::trainer {

class Normalizer {
 public:
  /// Reads its part of the whole file. Throws `invalid` for a step that is not supported.
  explicit Normalizer(const Json& file);

  /// `text` must be valid UTF-8.
  [[nodiscard]] std::string normalized(std::string_view text, PiecePlace place) const;

 private:
  std::vector<std::function<std::string(const std::string&, PiecePlace)>> steps_;
};

}  // namespace waypost::trainer
