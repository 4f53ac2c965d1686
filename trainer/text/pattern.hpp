// Runs the regular expressions of a `tokenizer.json`, which were written for Oniguruma, on PCRE2.
// Unlike store/base/regex.hpp, these come from a user's file, match Unicode characters and not
// bytes, and reuse their match data, since they run once for each word of a corpus.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace waypost::trainer {

/// A compiled pattern. Copies share their state, so one thread at a time may use all of them.
class Pattern {
 public:
  /// Throws `invalid` if PCRE2 cannot compile the expression.
  explicit Pattern(std::string_view expression);

  /// Returns the first match from `start` on that is not empty. The caller must ensure that `text`
  /// is valid UTF-8. Throws `invalid` if the pattern reaches PCRE2's limit.
  [[nodiscard]] std::optional<std::string_view> find(std::string_view text,
                                                     std::size_t start = 0) const;
  /// Returns `text` with each such match replaced by `with`, which is taken as it is.
  [[nodiscard]] std::string replace_all(std::string_view text, std::string_view with) const;

 private:
  struct Compiled;
  std::shared_ptr<Compiled> compiled_;
};

/// Returns a pattern that matches `text` and nothing else.
std::string escaped_for_pattern(std::string_view text);

}  // namespace waypost::trainer
