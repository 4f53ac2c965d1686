#include "trainer/text/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <array>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

/// PCRE2's `\s` also takes U+180E, which Unicode no longer counts as a space.
std::string with_unicode_spaces(std::string_view expression) {
  std::string result;
  for (std::size_t at = 0; at < expression.size(); ++at) {
    const std::string_view part = expression.substr(at, expression[at] == '\\' ? 2 : 1);
    at += part.size() - 1;
    if (part == "\\s" || part == "\\S") {
      result += part == "\\s" ? "\\p{White_Space}" : "\\P{White_Space}";
    } else {
      result += part;
    }
  }
  return result;
}

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> text{};
  pcre2_get_error_message(code, text.data(), text.size());
  return reinterpret_cast<const char*>(text.data());
}

}  // namespace

struct Pattern::Compiled {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code{nullptr, pcre2_code_free};
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match{
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
};

Pattern::Pattern(std::string_view expression) : compiled_(std::make_shared<Compiled>()) {
  const std::string translated = with_unicode_spaces(expression);
  int failure = 0;
  PCRE2_SIZE place = 0;
  compiled_->code.reset(
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &failure,
                    &place, nullptr));
  if (!compiled_->code) {
    throw Error(ErrorKind::invalid, concat("the pattern ", store::in_quotes(expression),
                                           " cannot be used: ", pcre2_message(failure)));
  }
  pcre2_jit_compile(compiled_->code.get(), PCRE2_JIT_COMPLETE);
}

std::optional<std::string_view> Pattern::find(std::string_view text, std::size_t start) const {
  if (start >= text.size()) return std::nullopt;
  const auto match = [&](std::uint32_t options) {
    return pcre2_match(compiled_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                       text.size(), start, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY | options,
                       compiled_->match.get(), nullptr);
  };
  int result = match(0);
  if (result == PCRE2_ERROR_JIT_STACKLIMIT) result = match(PCRE2_NO_JIT);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    throw Error(ErrorKind::invalid,
                concat("the tokenizer's pattern fails on the text ",
                       store::in_quotes(text.substr(start)), ": ", pcre2_message(result)));
  }
  const PCRE2_SIZE* const ends = pcre2_get_ovector_pointer(compiled_->match.get());
  return text.substr(ends[0], ends[1] - ends[0]);
}

std::string Pattern::replace_all(std::string_view text, std::string_view with) const {
  std::string result;
  std::size_t done = 0;
  while (const auto match = find(text, done)) {
    const auto first = static_cast<std::size_t>(match->data() - text.data());
    result.append(text, done, first - done).append(with);
    done = first + match->size();
  }
  return result.append(text, done);
}

std::string escaped_for_pattern(std::string_view text) {
  std::string pattern;
  for (const char character : text) {
    if (std::string_view(R"(\^$.|?*+()[]{})").find(character) != std::string_view::npos)
      pattern += '\\';
    pattern += character;
  }
  return pattern;
}

}  // namespace waypost::trainer
