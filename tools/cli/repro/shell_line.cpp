#include "tools/cli/repro/shell_line.hpp"

#include <algorithm>
#include <utility>

#include "store/base/text.hpp"
#include "store/secrets/names.hpp"

namespace waypost::cli {
namespace {

/// Returns whether a run of asterisks stands for a secret. A short run does so only where a secret
/// would be: after its name, or in a URL's login.
bool is_mask(std::size_t length, std::string_view before, std::string_view after) {
  const bool follows_name = before.ends_with('=') || before.ends_with(' ');
  return length >= 8 || (before.ends_with(':') && after.starts_with('@')) ||
         (follows_name && store::secret_likelihood_of(before) != store::SecretLikelihood::none);
}

}  // namespace

std::string shell_quote_printable(std::string_view text) {
  std::string word;
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool is_c1 =
        at + 1 < text.size() && byte == 0xC2 && static_cast<unsigned char>(text[at + 1]) < 0xA0;
    if ((byte >= ' ' && byte != 0x7F && !is_c1) || byte == '\n') {
      plain += text[at];
      continue;
    }
    if (!plain.empty()) word += store::shell_quote(std::exchange(plain, {}));
    word += "\"$(printf '";
    for (const char character : text.substr(at, is_c1 ? 2 : 1)) {
      const auto part = static_cast<unsigned char>(character);
      word += concat("\\", part >> 6U, (part >> 3U) & 7U, part & 7U);
    }
    word += "')\"";
    at += is_c1 ? 1 : 0;
  }
  return plain.empty() && !word.empty() ? word : word + store::shell_quote(plain);
}

void ShellLine::add(std::string_view word) {
  if (word.find("\uFFFD") != std::string_view::npos)
    notes_.push_back(concat(store::in_quotes(word), " may have had bytes that are not UTF-8"));
  text_ += text_.empty() ? "" : " ";
  std::size_t written = 0;
  for (std::size_t at = 0, end = 0; (at = word.find('*', end)) != std::string_view::npos;) {
    end = std::min(word.find_first_not_of('*', at), word.size());
    const std::string before = at == 0 ? previous_ + " " : std::string(word.substr(0, at));
    if (!is_mask(end - at, before, word.substr(end))) continue;
    const std::string name = concat("SECRET_", ++secrets_);
    if (at > written) text_ += shell_quote_printable(word.substr(written, at - written));
    text_ += concat("\"${", name, ":?}\"");
    notes_.push_back(
        concat("a secret was not stored; put it in the environment variable ", name, " first"));
    written = end;
  }
  if (written < word.size() || word.empty()) text_ += shell_quote_printable(word.substr(written));
  previous_ = word;
}

void ShellLine::add(const std::vector<std::string>& arguments) {
  for (const std::string& word : arguments) add(word);
}

}  // namespace waypost::cli
