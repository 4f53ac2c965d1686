#include "store/secrets/names.hpp"

#include <algorithm>
#include <string>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

// Each list has a space at both ends. A list called `before_...` has the words that, standing just
// before a name's last word, decide what that word means: `api_key` is secret, `cache_key` is not.
constexpr std::string_view secret_last_words =
    " password passwords passwd passphrase secret secrets credential credentials apikey accesskey "
    "secretkey privatekey apitoken authtoken accesstoken authorization cookie ";
constexpr std::string_view before_secret_key =
    " access account admin anthropic api app auth client comet consumer deploy encryption hf "
    "license master neptune openai private secret service signing ssh storage subscription wandb ";
constexpr std::string_view before_secret_token =
    " access admin api auth bearer bot ci face gh git github gitlab hf hub huggingface job oauth "
    "private pypi refresh sas secret security session slack tracking vault ";
constexpr std::string_view before_plain_token =
    " audio blank bos class cls delimiter end eod eos eot first image input instance last mask max "
    "min new next output pad per placeholder prefix prompt sep special start stop suffix target "
    "unk video ";
/// Anywhere in a name, these make a long and random value a secret.
constexpr std::string_view weak_words = " key keys token auth pass pat pw pwd cred creds ";
/// These before a weak word, or an identifier word anywhere, say that the value is an identifier.
constexpr std::string_view before_plain_key =
    " cache commit exp experiment job parent pub public run ";
constexpr std::string_view identifier_words = " checksum digest fingerprint hash id md sha ";
constexpr std::string_view before_a_count = " max min n num ";
constexpr std::string_view before_secret_pass =
    " admin database db mail mysql pg proxy redis smtp user ";

/// The values that are no secret under any name.
constinit const Regex placeholder_value = R"((?sx) \A (?:
    [*?. |>-]*+ \z                                           # empty, or masked already
  | \$[{(] | \{\{ | \{ .*+ (?<=\}) | \$ [A-Z_]*+ \z          # a reference to a variable
  | < .*+ (?<=>)                                             # a special token, such as <eos>
  | (?i: true|false|none|null|nil|yes|no|on|off|auto ) \z ))";
/// A path or a URL, including a relative path that ends in an extension.
constinit const Regex path_or_url = R"(\A[/~.]|://|\.[a-z]++\z)";
constinit const Regex long_alphanumeric_run = "[[:alnum:]]{16}";
constinit const Regex short_number_or_word = R"(\A(?:\d{0,11}|[a-z_]{0,11})\z)";

bool is_listed(std::string_view list, const std::string& word) {
  return !word.empty() && list.find(concat(" ", word, " ")) != std::string_view::npos;
}

bool is_upper(char character) { return character >= 'A' && character <= 'Z'; }
bool is_lower(char character) { return character >= 'a' && character <= 'z'; }
bool is_letter(char character) { return is_upper(character) || is_lower(character); }

/// Whether the value is so clearly a path that it is no secret even under a name such as `secret`.
bool is_certainly_path(std::string_view value) {
  if (!value.starts_with('/') && !value.starts_with("~/") && !value.starts_with("./")) return false;
  // A key in base 64 may begin with a slash too, but it is full of capitals.
  const bool has_few_capitals = std::ranges::count_if(value, is_upper) < std::ssize(value) / 5;
  return value.find_first_of(has_few_capitals ? "./" : ".", 1) != std::string_view::npos;
}

/// Removes the name's last word and returns it in lower case. Words end at anything but a letter,
/// and where camel case begins a new one.
std::string take_last_word(std::string_view& name) {
  while (!name.empty() && !is_letter(name.back())) name.remove_suffix(1);
  std::size_t start = name.size();
  const auto is_alike = start > 0 && is_lower(name.back()) ? is_lower : is_upper;
  while (start > 0 && is_alike(name[start - 1])) --start;
  if (is_alike == is_lower && start > 0 && is_upper(name[start - 1])) --start;
  const std::string word = lower_case(name.substr(start));
  name = name.substr(0, start);
  return word;
}

/// Judges a name by its last two words alone.
SecretLikelihood likelihood_of_last_words(std::string_view name) {
  std::string last = take_last_word(name);
  if (last == "value" || last == "string" || last == "str") last = take_last_word(name);
  const std::string before = take_last_word(name);
  if (is_listed(before_a_count, before)) return SecretLikelihood::none;
  if (is_listed(secret_last_words, last) || last.ends_with("password"))
    return SecretLikelihood::certain;
  const auto certain_after = [&](std::string_view list) {
    return is_listed(list, before) ? SecretLikelihood::certain : SecretLikelihood::none;
  };
  if (last == "key" || last == "keys") return certain_after(before_secret_key);
  if (last == "pass") return certain_after(before_secret_pass);
  if (last == "pwd" || last == "pw")
    return std::max(certain_after(before_secret_pass), SecretLikelihood::if_generated);
  if (last == "pat") return certain_after(before_secret_token);
  if (last == "token" && is_listed(before_secret_token, before)) return SecretLikelihood::certain;
  if (last == "token")
    return is_listed(before_plain_token, before) ? SecretLikelihood::none
                                                 : SecretLikelihood::by_value;
  return last == "auth" || last == "sig" || (last == "signature" && before == "amz")
             ? SecretLikelihood::by_value
             : SecretLikelihood::none;
}

/// Counts where a digit meets a letter, a capital follows a small letter, or a sign occurs that
/// names do not have. A generated value has that at about every second place.
std::size_t irregularities_of(std::string_view value) {
  std::size_t count = 0;
  char before = '_';
  for (const char character : value) {
    if (is_letter_or_digit(character) && is_letter_or_digit(before)) {
      const bool changes = is_letter(character) != is_letter(before);
      count += changes || (is_lower(before) && is_upper(character)) ? 1U : 0U;
    } else if (std::string_view("!#$%&*+?@^").find(character) != std::string_view::npos) {
      count += 2;
    }
    before = character;
  }
  return count;
}

/// Judges a value whose name only hints at a secret.
bool is_random_enough(std::string_view value, SecretLikelihood likelihood) {
  if (path_or_url.find(value) || value.find(' ') != std::string_view::npos ||
      parse_number<double>(value))
    return false;
  if (looks_random(value)) return true;
  const bool is_hex = value.find_first_not_of("0123456789abcdefABCDEF-") == std::string_view::npos;
  const std::size_t irregular = irregularities_of(value);
  if (is_hex)
    return irregular > 0 && value.size() >= (likelihood == SecretLikelihood::if_random ? 32 : 12);
  // Base 64 has slashes too, but unlike a relative path it is full of capitals.
  const bool has_capitals = std::ranges::count_if(value, is_upper) >= std::ssize(value) / 8;
  if (likelihood == SecretLikelihood::if_random || value.find('/') != std::string_view::npos)
    return value.size() >= 20 && has_capitals && irregular >= value.size() / 5;
  return value.size() >= 8 && irregular >= std::max<std::size_t>(3, value.size() / 8);
}

}  // namespace

SecretLikelihood secret_likelihood_of(std::string_view name) {
  if (name == "PWD") return SecretLikelihood::none;  // The shell's working directory.
  SecretLikelihood likelihood = likelihood_of_last_words(name);
  bool has_weak_word = false;
  bool is_identifier = false;
  for (std::string_view rest = name;
       !rest.empty() && likelihood < SecretLikelihood::if_generated;) {
    const bool is_certain = likelihood_of_last_words(rest) == SecretLikelihood::certain;
    const std::string word = take_last_word(rest);
    if (is_certain) likelihood = SecretLikelihood::if_generated;
    std::string_view front = rest;
    const bool is_weak = is_listed(weak_words, word) || word.ends_with("token") ||
                         word.ends_with("key") || word.ends_with("secret");
    has_weak_word |= is_weak && !is_listed(before_plain_key, take_last_word(front));
    is_identifier = is_identifier || is_listed(identifier_words, word);
  }
  return has_weak_word && !is_identifier ? std::max(likelihood, SecretLikelihood::if_random)
                                         : likelihood;
}

bool looks_random(std::string_view value) {
  return long_alphanumeric_run.find(value) && value.find_first_of(" /") == std::string_view::npos &&
         value.find_first_of("0123456789") != std::string_view::npos &&
         std::ranges::any_of(value, is_letter);
}

bool is_secret_value(std::string_view value, SecretLikelihood likelihood) {
  if (likelihood == SecretLikelihood::none || placeholder_value.find(value) ||
      is_certainly_path(value))
    return false;
  if (likelihood == SecretLikelihood::certain) return true;
  if (likelihood < SecretLikelihood::by_value) return is_random_enough(value, likelihood);
  const bool is_one_word = std::ranges::all_of(value.substr(1), is_lower) && value.size() < 20;
  return value.size() >= 8 && !is_one_word && !parse_number<double>(value) &&
         std::ranges::any_of(value, is_letter) && value.find_first_of("<[/") != 0 &&
         std::ranges::all_of(value,
                             [](char character) { return character > ' ' && character <= '~'; });
}

bool is_doubtful(std::string_view value, SecretLikelihood likelihood) {
  if (short_number_or_word.find(value)) return true;
  const bool has_digit = value.find_first_of("0123456789") != std::string_view::npos;
  return likelihood == SecretLikelihood::by_value &&
         (!has_digit ||
          (value.size() < 16 && !is_random_enough(value, SecretLikelihood::if_generated)));
}

}  // namespace waypost::store
