#include "store/secrets/patterns.hpp"

#include <algorithm>
#include <array>

#include "store/base/bytes.hpp"
#include "store/base/limits.hpp"
#include "store/base/regex.hpp"
#include "store/secrets/names.hpp"

namespace waypost::store {
namespace {

using Found = std::vector<std::string_view>;
constexpr std::size_t nowhere = std::string_view::npos;

bool has_more_than_words(std::string_view body) {
  return body.find_first_not_of("abcdefghijklmnopqrstuvwxyz-_") != nowhere;
}

/// Small words with dashes between them are a name, as in `glpat-put-your-own-token-here`.
bool is_no_name(std::string_view body) {
  return has_more_than_words(body) || body.find_first_of("-_") == nowhere;
}

/// Without the dot, the prefix of a JWT would occur by chance in any long text in base 64.
bool has_dot(std::string_view body) { return body.find('.') != nowhere; }

/// One service's token: a prefix at the start of a word, and then a body. Both are PCRE2 patterns,
/// and all that they match is masked.
struct TokenPattern {
  /// The name of the body's group. It must be unique, and a C identifier of up to 32 characters.
  std::string_view name;
  std::string_view prefix;
  /// The body should take all that could belong to the token. A condition on a body of unbounded
  /// length goes into `is_token`, since failing in the pattern could take quadratic time.
  std::string_view body;
  bool (*is_token)(std::string_view body) = is_no_name;
};

/// No row may match a shorter token, because `holds_secret_token` passes over shorter text. It also
/// needs each prefix to have a letter past `f`.
constexpr std::size_t token_bytes_min = 15;
/// `find_tokens` relies on each token ending in a word of at least this length, with at most
/// `spaced_prefix_bytes` before that word.
constexpr std::size_t long_word_bytes = 12;
constexpr std::size_t spaced_prefix_bytes = std::string_view("Bearer ").size();

constexpr auto token_patterns = std::to_array<TokenPattern>({
    {"hugging_face", "hf_|api_org_", "[[:alnum:]]{30,}"},
    {"wandb", "wandb_v1_", R"(\w{30,})"},
    {"github", "gh[pousr]_", "[[:alnum:]]{30,}"},
    {"github_fine_grained", "github_pat_", R"(\w{22,})"},
    {"gitlab", "glpat-", R"([\w-]{20,})"},
    {"openai_or_anthropic", "sk-", R"([\w-]{20,})", looks_random},
    {"stripe", "[sr]k_live_", "[[:alnum:]]{20,}"},
    {"groq", "gsk_", "[[:alnum:]]{30,}"},
    {"nvidia", "nvapi-", R"([\w-]{30,})"},
    {"replicate", "r8_", "[[:alnum:]]{30,}"},
    {"databricks", "dapi", "[0-9a-f]{32,}+(?![[:alnum:]])"},
    // A protein's sequence may begin so too, which is why the length is exact.
    {"aws", "AKIA|ASIA", "[[:alnum:]]{16}(?![[:alnum:]])"},
    {"google_api_key", "AIza", R"([\w-]{35}(?![\w-]))"},
    {"google_oauth", R"(ya29\.)", R"([\w.-]{30,})"},
    {"slack", "xox[bpa]-|xapp-", "[[:alnum:]-]{10,}"},
    {"pypi", "pypi-", R"([\w-]{50,})"},
    {"npm", "npm_", "[[:alnum:]]{30,}"},
    {"docker_hub", "dckr_pat_", R"([\w-]{20,})"},
    {"vault", R"(hvs\.)", R"([\w-]{24,})"},
    {"jwt", "eyJ", R"([\w.=-]{30,})", has_dot},
    {"bearer", "Bearer ", R"([\w.=+/~-]{12,})", has_more_than_words},
    {"slack_webhook", R"(hooks\.slack\.com/services/)", "[[:alnum:]/]{20,}"},
    {"discord_webhook", R"(discord\.com/api/webhooks/)", R"([\w/-]{20,})"},
});

/// All rows as one pattern, in which group N is the body of row N. A token starts a word, or
/// follows an escape such as the `\n` of a repr.
constexpr auto any_token_pattern = [] {
  std::array<char, 128 * token_patterns.size()> pattern{};
  char* end = pattern.data();
  const auto append = [&](auto... parts) {
    ((end = std::ranges::copy(std::string_view(parts), end).out), ...);
  };
  append(R"((?n)(?<!(?<!\\)[[:alnum:]])(?:)");
  for (const TokenPattern& row : token_patterns)
    append("(", row.prefix, ")(?<", row.name, ">", row.body, ")|");
  *--end = ')';
  return pattern;
}();

constinit const Regex any_token = any_token_pattern.data();

/// Group 1 is what precedes the `@`. After `docker://`, that is `name:tag`. If no port follows the
/// colon, a password does, and its slashes may not have been escaped. The bounds limit the work on
/// a line with many URLs.
constinit const Regex url_login = R"((?x) (?<!docker) :// (?=(?|
    ([^\s"'/]{0,4095}) @
  | (?!\[) (?= [^\s"'/:]*+ : \d*+ [^\s"'/]) ([^\s"'@]{0,4095}+) @ )))";

/// Group 1 is the rest of the command, with the lines that a backslash joins to it.
constinit const Regex curl_command = R"(curl((?:[^\n]++|(?<=\\)\n)*+))";

/// Group 1 is the login of `-u me:password`, also in a list of arguments or after other flags.
constinit const Regex curl_login = R"((?x) (?<![^\s"',\\])
    (?: -(?!-) [^\s"',\\]*+ (?<=u) | --user | --proxy-user ) [\s"',\\]++ (?= ([^\s"',\\]++) ))";

constinit const Regex private_key_header =
    "(?s)-----BEGIN (?=.{0,49}?-----)(?:(?!-----|PRIVATE KEY).)*+PRIVATE KEY.*?-----";

/// Group 1 is a run of base 64. The quotes, the `\n` and the `+` of a patch around it stay.
constinit const Regex private_key_line = R"((?x) (?<![[:alnum:]+/=])
    (?: (?<=\\) [[:alnum:]+/=] | \+ )?+ ( [[:alnum:]+/=]{16,}+ | [[:alnum:]+/=]{4,}+ (?<==) ))";

void find_tokens_from(std::size_t at, std::string_view text, Found& found) {
  while (const RegexMatch match = any_token.find(text, at)) {
    const std::string_view body = match[match.last_group()];
    const bool is_token = token_patterns[match.last_group() - 1].is_token(body);
    if (is_token) found.push_back(match[0]);
    // A token may lie inside a name. Looking inside a long one could take quadratic time.
    at = is_token || body.size() > 256 ? match.end() : match.start() + 1;
  }
}

/// The pattern is slow, so it sees only the surroundings of long words, which are rare in prose.
void find_tokens(std::string_view text, Found& found) {
  // Where long words are frequent, one search takes several of them.
  constexpr std::size_t window_bytes_min = 48;
  for (std::size_t word = 0; word + long_word_bytes <= text.size();) {
    if (const std::size_t space = text.substr(word, long_word_bytes).rfind(' '); space != nowhere) {
      word += space + 1;
      continue;
    }
    const std::size_t end = std::min(text.find(' ', word + window_bytes_min), text.size());
    find_tokens_from(word - std::min(word, spaced_prefix_bytes), text.substr(0, end), found);
    word = end + 1;
  }
}

/// Adds the password of `user:password`, and a token that stands in the user's place.
void add_login(std::string_view login, Found& found) {
  const std::string_view user = login.substr(0, login.find(':'));
  if (looks_random(user) && user.find_first_of("{$.") == nowhere) found.push_back(user);
  const std::string_view password = login.substr(std::min(user.size() + 1, login.size()));
  if (!password.empty() && password.find_first_of("{$") != 0) found.push_back(password);
}

void find_logins(std::string_view text, Found& found) {
  url_login.for_each(text, [&](const RegexMatch& url) { add_login(url[1], found); });
  curl_command.for_each(text, [&](const RegexMatch& command) {
    curl_login.for_each(command[1], [&](const RegexMatch& flag) {
      // Far along a line, such as a whole JSON file, `-u` belongs to some other command.
      constexpr std::size_t reach = 4 * kibibyte;
      if (flag.start() < reach ||
          command[1].substr(flag.start() - reach, reach).find("curl") != nowhere)
        add_login(flag[1], found);
    });
  });
}

/// Returns what lies between a private key's header and its footer, or the end of the text.
std::string_view private_key_body(const RegexMatch& header) {
  const std::string_view rest = header.rest().substr(0, 16 * kibibyte);
  return rest.substr(0, rest.find("-----END "));
}

void find_private_keys(std::string_view text, Found& found) {
  for (std::size_t at = 0; const RegexMatch header = private_key_header.find(text, at);) {
    const std::string_view body = private_key_body(header);
    private_key_line.for_each(body, [&](const RegexMatch& line) { found.push_back(line[1]); });
    at = header.end() + body.size();
  }
}

/// Numbers, in decimal or in hex, have no such letter, and are what most large text files hold.
bool has_letter_past_f(std::string_view bytes) {
  // The inner loop has no branch, so that the compiler vectorizes it.
  constexpr std::size_t piece_bytes = 4 * kibibyte;
  std::uint8_t found = 0;
  for (std::size_t at = 0; at < bytes.size() && found == 0; at += piece_bytes) {
    for (const char byte : bytes.substr(at, piece_bytes)) {
      const auto past_f =
          static_cast<std::uint8_t>((static_cast<std::uint8_t>(byte) | 0x20U) - 'g');
      found |= static_cast<std::uint8_t>(past_f <= 'z' - 'g');
    }
  }
  return found != 0;
}

}  // namespace

// Patterns are several times slower than hashing, so they see only the runs of text in the bytes.
bool holds_secret_token(std::string_view bytes) {
  if (!has_letter_past_f(bytes)) return false;
  const auto is_text_byte = [](char byte) {
    return (byte >= ' ' && byte <= '~') || byte == '\n' || byte == '\r';
  };
  // Every token is long enough to cover one of these words.
  constexpr std::size_t word_bytes = sizeof(std::uint64_t);
  Found found;
  for (std::size_t at = 0; at + word_bytes <= bytes.size(); at += word_bytes) {
    constexpr std::uint64_t ones = 0x0101010101010101;
    const auto word = load<std::uint64_t>(bytes.data() + at);
    // A byte is below a space or past ASCII just if one of these two has its high bit set.
    if (((word | (word - (ones * ' '))) & (ones * 0x80)) != 0) [[likely]]
      continue;
    std::size_t first = at;
    while (first > 0 && is_text_byte(bytes[first - 1])) --first;
    for (at += word_bytes; at < bytes.size() && is_text_byte(bytes[at]);) ++at;
    if (const std::string_view run = bytes.substr(first, at - first);
        run.size() >= token_bytes_min) {
      find_tokens(run, found);
      find_private_keys(run, found);
      if (!found.empty()) return true;
    }
    at -= word_bytes - 1;  // The next word begins after the byte that ended this run.
  }
  return false;
}

void find_secret_shapes(std::string_view text, Found& found) {
  find_tokens(text, found);
  find_private_keys(text, found);
  find_logins(text, found);
}

std::size_t unended_private_key(std::string_view text) {
  const std::size_t start = text.rfind("-----BEGIN ");
  if (start == nowhere) return nowhere;
  const RegexMatch header = private_key_header.find(text, start);
  return header && private_key_body(header).size() == header.rest().size() ? start : nowhere;
}

}  // namespace waypost::store
