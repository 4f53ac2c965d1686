// Regular expressions over PCRE2 with its JIT compiler, for the fixed patterns that find secrets
// and parse settings. They match bytes, so the subject need not be UTF-8, and `\w` and `\s` are
// ASCII. The tokenizer's patterns come from users' files, and have trainer/text/pattern.hpp.
//
// Subjects can be hostile. Write possessive repeats (`*+`, `++`), which never backtrack and need no
// stack, and see that a pattern cannot read far from each of many starts and then fail.
#pragma once

#include <atomic>
#include <memory>
#include <string_view>

#include <waypost/error.hpp>

struct pcre2_real_code_8;
struct pcre2_real_match_data_8;

namespace waypost::store {

/// PCRE2 reached its limit of steps or stack, so it is unknown whether the pattern matches.
struct RegexLimitReached : Error {
  RegexLimitReached() : Error(ErrorKind::invalid, "the text is too involved to be searched") {}
};

/// The outcome of one search. It points into the subject, which must outlive it. Only a match that
/// converts to true may be read.
class RegexMatch {
 public:
  explicit operator bool() const { return last_group_ >= 0; }

  /// Returns a group's text, which is empty if the group took no part. Group 0 is the whole match.
  std::string_view operator[](std::size_t group) const;
  /// The highest group that took part. It tells which of several alternatives has matched.
  [[nodiscard]] std::size_t last_group() const { return static_cast<std::size_t>(last_group_); }

  /// The offsets of the whole match in the subject.
  [[nodiscard]] std::size_t start() const;
  [[nodiscard]] std::size_t end() const { return start() + (*this)[0].size(); }
  /// Returns the part of the subject that follows the match.
  [[nodiscard]] std::string_view rest() const { return subject_.substr(end()); }

 private:
  friend class Regex;
  struct Free {
    void operator()(pcre2_real_match_data_8* data) const;
  };

  std::string_view subject_;
  std::unique_ptr<pcre2_real_match_data_8, Free> data_;
  int last_group_ = -1;
};

/// A pattern that is compiled at its first use, so a process pays only for those that it needs. Any
/// thread may use it, also in a forked child and while the process exits. To allow that, the
/// compiled code is never freed: declare each one `constinit const`, with static storage.
class Regex {
 public:
  /// A pattern with bad syntax fails a `WAYPOST_CHECK` at its first use.
  constexpr Regex(const char* pattern) noexcept : pattern_(pattern) {}

  /// Returns the first match from `start` on. A pattern that begins with `\G` matches only at
  /// `start`. A lookbehind sees the bytes before `start`. Throws `RegexLimitReached`.
  [[nodiscard]] RegexMatch find(std::string_view subject, std::size_t start = 0) const;

  /// Calls `use` with each match in turn. The pattern must not match empty text.
  template <typename Use>
  void for_each(std::string_view subject, Use use) const {
    for (RegexMatch match = find(subject); match; match = find(subject, match.end())) use(match);
  }

 private:
  [[nodiscard]] const pcre2_real_code_8* compiled() const;

  const char* pattern_;
  mutable std::atomic<const pcre2_real_code_8*> code_ = nullptr;
};

}  // namespace waypost::store
