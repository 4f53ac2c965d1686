#include "store/base/regex.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "store/base/check.hpp"
#include "store/base/fork_safe_mutex.hpp"

namespace waypost::store {

void RegexMatch::Free::operator()(pcre2_match_data* data) const { pcre2_match_data_free(data); }

std::size_t RegexMatch::start() const { return *pcre2_get_ovector_pointer(data_.get()); }

std::string_view RegexMatch::operator[](std::size_t group) const {
  const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(data_.get()) + (2 * group);
  return ends[0] == PCRE2_UNSET ? "" : subject_.substr(ends[0], ends[1] - ends[0]);
}

const pcre2_code* Regex::compiled() const {
  if (const pcre2_code* const code = code_.load()) return code;
  // The JIT compiler's allocator has a lock of its own, which a fork must not find taken.
  const MutexLock lock(fork_safe_mutex);
  if (code_ != nullptr) return code_;
  int error = 0;
  PCRE2_SIZE error_offset = 0;
  pcre2_code* const code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern_),
                                         PCRE2_ZERO_TERMINATED, 0, &error, &error_offset, nullptr);
  WAYPOST_CHECK(code != nullptr);
  // Where executable memory is forbidden, this fails, and PCRE2 interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
  return code_ = code;
}

RegexMatch Regex::find(std::string_view subject, std::size_t start) const {
  const pcre2_code* const code = compiled();
  RegexMatch match;
  match.subject_ = subject.empty() ? "" : subject;  // Older releases refuse a null pointer.
  match.data_.reset(pcre2_match_data_create_from_pattern(code, nullptr));
  const int result = pcre2_match(code, reinterpret_cast<PCRE2_SPTR>(match.subject_.data()),
                                 subject.size(), start, 0, match.data_.get(), nullptr);
  if (result < 0 && result != PCRE2_ERROR_NOMATCH) throw RegexLimitReached();
  match.last_group_ = result - 1;
  return match;
}

}  // namespace waypost::store
