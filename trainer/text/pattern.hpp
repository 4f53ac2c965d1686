#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace waypost::trainer {

/// A regular expression of a `tokenizer.json`, which was written for Oniguruma and runs on PCRE2.
/// For one thread at a time.
class Pattern {
 public:
  /// Throws `invalid`.
  explicit Pattern(std::string_view expression);

  /// The first match that is not empty, from `start` on. `text` is valid UTF-8.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text,
                                                     std::size_t start = 0) const;

 private:
  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

/// A pattern that matches `text` and nothing else.
std::string escaped_for_pattern(std::string_view text);

}  // namespace waypost::trainer
