#include "store/secrets/names.hpp"

#include <algorithm>
#include <string>

#include "store/base/text.hpp"

namespace waypost::store {
namespace {

// Each list has a blank at both ends.
constexpr std::string_view secret_endings =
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
constexpr std::string_view weak_words = " key keys token auth pass pat pw pwd cred creds ";
/// Before one of those, or anywhere in the name, these say that the value is an identifier.
constexpr std::string_view before_plain_key =
    " cache commit exp experiment job parent pub public run ";
constexpr std::string_view identifier_words = " checksum digest fingerprint hash id md sha ";
constexpr std::string_view before_a_count = " max min n num ";
constexpr std::string_view before_secret_pass =
    " admin database db mail mysql pg proxy redis smtp user ";

bool is_listed(std::string_view list, const std::string& word) {
  return !word.empty() && list.find(concat(" ", word, " ")) != std::string_view::npos;
}

bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }
bool is_letter(char letter) { return is_upper(letter) || is_lower(letter); }

/// As the names of a file and of a special token have it, and no secret.
bool has_plain_form(std::string_view value) {
  const bool is_path = value.starts_with('/') || value.starts_with("~/") || value.starts_with("./");
  // A key in base 64 may begin with a slash too, but it is full of capitals.
  const bool has_few_capitals = std::ranges::count_if(value, is_upper) < std::ssize(value) / 5;
  return (is_path && (value.find('.', 1) != std::string_view::npos ||
                      (has_few_capitals && value.find('/', 1) != std::string_view::npos))) ||
         (value.starts_with('<') && value.ends_with('>'));
}

/// In lower case. Words end at anything but a letter, and where camel case begins one.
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

SecretLikelihood secrecy_of_ending(std::string_view name) {
  std::string last = take_last_word(name);
  if (last == "value" || last == "string" || last == "str") last = take_last_word(name);
  const std::string before = take_last_word(name);
  if (is_listed(before_a_count, before)) return SecretLikelihood::none;
  if (is_listed(secret_endings, last) || last.ends_with("password"))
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

/// A file's path or an address, also a relative one that ends in an extension.
bool is_path(std::string_view value) {
  const std::string_view extension = value.substr(value.rfind('.') + 1);
  return value.find_first_of("/~.") == 0 || value.find("://") != std::string_view::npos ||
         (extension.size() < value.size() && !extension.empty() &&
          std::ranges::all_of(extension, is_lower));
}

/// How often a digit meets a letter, a capital follows a small letter, or a sign occurs that names
/// do not have. A generated value has that at about every second place.
std::size_t irregularities_of(std::string_view value) {
  std::size_t count = 0;
  char before = '_';
  for (const char letter : value) {
    if (is_letter_or_digit(letter) && is_letter_or_digit(before)) {
      const bool changes = is_letter(letter) != is_letter(before);
      count += changes || (is_lower(before) && is_upper(letter)) ? 1U : 0U;
    } else if (std::string_view("!#$%&*+?@^").find(letter) != std::string_view::npos) {
      count += 2;
    }
    before = letter;
  }
  return count;
}

/// For a value under a name that only hints at a secret.
bool is_random_enough(std::string_view value, SecretLikelihood likelihood) {
  if (is_path(value) || value.find(' ') != std::string_view::npos || parse_number<double>(value))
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
  if (name == "PWD") return SecretLikelihood::none;
  SecretLikelihood likelihood = secrecy_of_ending(name);
  bool has_weak_word = false;
  bool is_identifier = false;
  for (std::string_view rest = name;
       !rest.empty() && likelihood < SecretLikelihood::if_generated;) {
    const bool is_telling = secrecy_of_ending(rest) == SecretLikelihood::certain;
    const std::string word = take_last_word(rest);
    if (is_telling) likelihood = SecretLikelihood::if_generated;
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
  std::size_t run = 0;
  std::size_t longest = 0;
  for (const char letter : value) {
    run = is_letter_or_digit(letter) ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return longest >= 16 && value.find_first_of(" /") == std::string_view::npos &&
         value.find_first_of("0123456789") != std::string_view::npos &&
         std::ranges::any_of(value, is_letter);
}

bool is_secret_value(std::string_view value, SecretLikelihood likelihood) {
  if (likelihood == SecretLikelihood::none ||
      value.find_first_not_of("*?. |>-") == std::string_view::npos)
    return false;
  const bool is_reference =
      value.starts_with("${") || value.starts_with("$(") || value.starts_with("{{") ||
      (value.starts_with('{') && value.ends_with('}')) ||
      (value.starts_with('$') && std::ranges::all_of(value.substr(1), [](char letter) {
         return is_upper(letter) || letter == '_';
       }));
  if (is_reference || has_plain_form(value) ||
      (value.size() <= 5 &&
       is_listed(" true false none null nil yes no on off auto ", lower_case(value))))
    return false;
  if (likelihood == SecretLikelihood::certain) return true;
  if (likelihood < SecretLikelihood::by_value) return is_random_enough(value, likelihood);
  const bool is_one_word = std::ranges::all_of(value.substr(1), is_lower) && value.size() < 20;
  return value.size() >= 8 && !is_one_word && !parse_number<double>(value) &&
         std::ranges::any_of(value, is_letter) && value.find_first_of("<[/") != 0 &&
         std::ranges::all_of(value, [](char letter) { return letter > ' ' && letter <= '~'; });
}

bool is_doubtful(std::string_view value, SecretLikelihood likelihood) {
  const auto has_only = [&](std::string_view letters) {
    return value.find_first_not_of(letters) == std::string_view::npos;
  };
  if (value.size() < 12 && (has_only("0123456789") || has_only("abcdefghijklmnopqrstuvwxyz_")))
    return true;
  const bool has_digit = value.find_first_of("0123456789") != std::string_view::npos;
  return likelihood == SecretLikelihood::by_value &&
         (!has_digit ||
          (value.size() < 16 && !is_random_enough(value, SecretLikelihood::if_generated)));
}

}  // namespace waypost::store
