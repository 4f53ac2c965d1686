#include "store/secrets/patterns.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/secrets/names.hpp"

namespace waypost::store {
namespace {

using Found = std::vector<std::string_view>;
constexpr std::size_t nowhere = std::string_view::npos;
/// How far a login is looked for. It bounds the work on a line with many addresses.
constexpr std::size_t login_bytes_max = 4096;

struct Shape {
  std::string_view prefix;
  /// Of what follows it.
  std::size_t length_min;
  /// Besides letters and digits.
  std::string_view marks{};
};

constexpr std::array<Shape, 33> shapes{{
    {"hf_", 30},
    {"api_org_", 30},
    {"wandb_v1_", 30, "_"},
    {"ghp_", 30},
    {"gho_", 30},
    {"ghu_", 30},
    {"ghs_", 30},
    {"ghr_", 30},
    {"github_pat_", 22, "_"},
    {"glpat-", 20, "_-"},
    {"sk-", 20, "_-"},
    {"sk_live_", 20},
    {"rk_live_", 20},
    {"gsk_", 30},
    {"nvapi-", 30, "_-"},
    {"r8_", 30},
    {"dapi", 32},
    {"AKIA", 16},
    {"ASIA", 16},
    {"AIza", 30, "_-"},
    {"ya29.", 30, "_-."},
    {"xoxb-", 10, "-"},
    {"xoxp-", 10, "-"},
    {"xoxa-", 10, "-"},
    {"xapp-", 10, "-"},
    {"pypi-", 50, "_-"},
    {"npm_", 30},
    {"dckr_pat_", 20, "_-"},
    {"hvs.", 24, "_-"},
    {"eyJ", 30, "_-.="},
    {"Bearer ", 12, "_-.=+/~"},
    {"hooks.slack.com/services/", 20, "/"},
    {"discord.com/api/webhooks/", 20, "/_-"},
}};

bool is_token(const Shape& shape, std::string_view tail) {
  // Words with dashes between them are a name, as in `sk-add_secret-baseline-v2`.
  if (shape.prefix == "sk-") return looks_random(tail) && tail.size() >= shape.length_min;
  // A protein may begin so too.
  if (shape.prefix == "AKIA" || shape.prefix == "ASIA") return tail.size() == shape.length_min;
  // These would also occur by chance in a long text in base 64.
  if (shape.prefix == "eyJ" && tail.find('.') == nowhere) return false;
  if (shape.prefix == "AIza" && tail.size() != 35) return false;
  if (shape.prefix == "dapi" && tail.find_first_not_of("0123456789abcdef") != nowhere) return false;
  const bool is_name = tail.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_") == nowhere &&
                       (tail.find_first_of("-_") != nowhere || shape.prefix == "Bearer ");
  return tail.size() >= shape.length_min && !is_name;
}

/// Adds the token that `text` begins with, if any. Returns how much need not be looked at again.
std::size_t take_token(std::string_view text, Found& found) {
  for (const Shape& shape : shapes) {
    if (text[0] != shape.prefix[0] || !text.starts_with(shape.prefix)) continue;
    const std::string_view rest = text.substr(shape.prefix.size());
    const std::string_view tail(rest.begin(), std::ranges::find_if_not(rest, [&](char letter) {
                                  return is_letter_or_digit(letter) ||
                                         shape.marks.find(letter) != nowhere;
                                }));
    const std::string_view whole = text.substr(0, shape.prefix.size() + tail.size());
    if (is_token(shape, tail)) found.push_back(whole);
    // Or a long line of prefixes would take quadratic time.
    if (is_token(shape, tail) || tail.size() > 256) return whole.size();
  }
  return 1;
}

/// For each byte, whether a token's prefix begins with it.
constexpr std::array<bool, 256> begins_token = [] {
  std::array<bool, 256> table{};
  for (const Shape& shape : shapes) table[static_cast<unsigned char>(shape.prefix[0])] = true;
  return table;
}();

void find_tokens(std::string_view text, Found& found) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (!begins_token[static_cast<unsigned char>(text[at])]) continue;
    // A repr has `\n` and the like right before it.
    const bool follows_escape = at > 1 && text[at - 2] == '\\';
    if (at > 0 && is_letter_or_digit(text[at - 1]) && !follows_escape) continue;
    at += take_token(text.substr(at), found) - 1;
  }
}

/// Of `user:password`, or of a token in the user's place.
void take_login(std::string_view login, Found& found) {
  const std::string_view user = login.substr(0, login.find(':'));
  if (looks_random(user) && user.find_first_of("{$.") == nowhere) found.push_back(user);
  const std::string_view password = login.substr(std::min(user.size() + 1, login.size()));
  if (!password.empty() && password.find_first_of("{$") != 0) found.push_back(password);
}

/// What is before the `@` of a URL that `rest` continues after its scheme.
std::string_view login_of(std::string_view rest) {
  rest = rest.substr(0, login_bytes_max);
  rest = rest.substr(0, rest.find_first_of(" \t\r\n\"'"));
  const std::string_view authority = rest.substr(0, rest.find('/'));
  std::size_t end = authority.rfind('@');
  // Where no port follows the colon, a password does, and its slashes were not escaped.
  const std::size_t colon = authority.find(':');
  if (end == nowhere && colon != nowhere && !authority.starts_with('[') &&
      authority.find_first_not_of("0123456789", colon + 1) != nowhere)
    end = rest.find('@');
  return end == nowhere ? "" : rest.substr(0, end);
}

void find_url_logins(std::string_view text, Found& found) {
  for (std::size_t at = 0; (at = text.find("://", at)) != nowhere; at += 3) {
    // There, `name:tag@digest`.
    if (!text.substr(0, at).ends_with("docker")) take_login(login_of(text.substr(at + 3)), found);
  }
}

/// As in `curl -u me:password`, also as a list of arguments. Elsewhere `-u` means other things.
void find_curl_logins(std::string_view text, Found& found) {
  constexpr std::string_view gaps = " \t\r\n\"',\\";
  for (std::size_t at = 0; (at = text.find("curl", at)) != nowhere;) {
    const std::size_t start = std::exchange(at, at + 4);
    bool is_next = false;
    while (at < text.size() && at - start < login_bytes_max) {
      if (text[at] == '\n' && !text.substr(0, at).ends_with('\\')) break;
      const std::string_view word = text.substr(at, text.find_first_of(gaps, at) - at);
      at += std::max<std::size_t>(word.size(), 1);
      if (word.empty()) continue;
      if (is_next) take_login(word, found);
      const bool is_short = word.starts_with('-') && !word.starts_with("--");
      is_next = (is_short && word.ends_with('u')) || word == "--user" || word == "--proxy-user";
    }
  }
}

/// What lies between the two lines with dashes, from `at` on. Null if there is no key.
std::string_view private_key_from(std::string_view text, std::size_t at) {
  constexpr std::size_t key_bytes_max = 16 * kibibyte;
  for (; (at = text.find("-----BEGIN ", at)) != nowhere; ++at) {
    const std::string_view label = text.substr(at + 5, 60);
    const std::size_t dashes = label.find("-----");
    if (dashes == nowhere || label.substr(0, dashes).find("PRIVATE KEY") == nowhere) continue;
    const std::string_view rest = text.substr(at + 10 + dashes, key_bytes_max);
    return rest.substr(0, rest.find("-----END "));
  }
  return {};
}

std::size_t end_in(std::string_view text, std::string_view part) {
  return static_cast<std::size_t>(part.data() - text.data()) + part.size();
}

void find_private_keys(std::string_view text, Found& found) {
  for (std::string_view body = private_key_from(text, 0); body.data() != nullptr;
       body = private_key_from(text, end_in(text, body))) {
    // Runs of base 64, so that the quotes, line ends and signs of a patch around them stay.
    const auto is_coded = [](char letter) {
      return is_letter_or_digit(letter) || letter == '+' || letter == '/' || letter == '=';
    };
    for (std::string_view rest = body; !rest.empty();) {
      std::string_view run(rest.begin(), std::ranges::find_if_not(rest, is_coded));
      const bool follows_backslash = rest.data() != body.data() && *std::prev(rest.data()) == '\\';
      rest.remove_prefix(std::min(run.size() + 1, rest.size()));
      if (!run.empty() && (follows_backslash || run[0] == '+')) run.remove_prefix(1);
      if (run.size() >= 16 || (run.size() >= 4 && run.ends_with('='))) found.push_back(run);
    }
  }
}

}  // namespace

bool holds_secret_token(std::string_view bytes) {
  const auto is_text = [](char letter) {
    return (letter >= ' ' && letter <= '~') || letter == '\n' || letter == '\r';
  };
  // Every token is long enough to cover one of these words.
  constexpr std::size_t word_bytes = sizeof(std::uint64_t);
  Found found;
  for (std::size_t at = 0; at + word_bytes <= bytes.size(); at += word_bytes) {
    constexpr std::uint64_t ones = 0x0101010101010101;
    const auto word = load<std::uint64_t>(bytes.data() + at);
    // A byte is below a blank or past ASCII just if one of these two has its high bit set.
    if (((word | (word - (ones * ' '))) & (ones * 0x80)) != 0) [[likely]]
      continue;
    std::size_t first = at;
    while (first > 0 && is_text(bytes[first - 1])) --first;
    for (at += word_bytes; at < bytes.size() && is_text(bytes[at]);) ++at;
    find_tokens(bytes.substr(first, at - first), found);
    find_private_keys(bytes.substr(first, at - first), found);
    if (!found.empty()) return true;
    at -= word_bytes - 1;  // The next word begins after the byte that ended this text.
  }
  return false;
}

void find_secret_shapes(std::string_view text, Found& found) {
  find_tokens(text, found);
  find_private_keys(text, found);
  find_url_logins(text, found);
  find_curl_logins(text, found);
}

std::size_t unended_private_key(std::string_view text) {
  const std::size_t start = text.rfind("-----BEGIN ");
  const std::string_view body = private_key_from(text, start);
  return body.data() != nullptr && end_in(text, body) == text.size() ? start : nowhere;
}

}  // namespace waypost::store
