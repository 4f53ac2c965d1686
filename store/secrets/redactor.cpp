#include "store/secrets/redactor.hpp"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <mutex>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/patterns.hpp"

namespace waypost::store {
namespace {

/// Guards the known values of every redactor. It is held across `fork`, so that a child never finds
/// it locked by a thread that the child does not have.
[[nodiscard]] std::unique_lock<std::mutex> lock_known_values() {
  static std::mutex mutex;
  [[maybe_unused]] static const int status =
      pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });
  return std::unique_lock(mutex);
}

std::uint64_t short_hash(std::string_view text) { return checksum(text) >> 24U; }

/// The file in UTF-8 if it has a byte-order mark for UTF-16, and else as it is.
std::string text_of_file(const std::string& bytes) {
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  return is_utf16 && bytes.size() % 2 == 0 ? decode_text_file(bytes) : bytes;
}

/// `part` lies in `original`, of which `text` is a copy.
void mask_part(std::string& text, std::string_view original, std::string_view part) {
  text.replace(static_cast<std::size_t>(part.data() - original.data()), part.size(), part.size(),
               '*');
}

void mask_known(const SecretSet& known, std::string_view original, std::string& text) {
  const auto lock = lock_known_values();
  known.find(original, [&](std::size_t at, std::size_t length) {
    text.replace(at, length, length, '*');
    return true;
  });
}

void mask_value(std::string& text, std::string_view original, std::string_view value) {
  for (std::size_t at = original.find(value); at != std::string::npos;
       at = original.find(value, at + value.size()))
    text.replace(at, value.size(), value.size(), '*');
}

/// A password such as `postgres` or `training` is also a word in names and messages.
bool may_be_a_word(std::string_view secret) {
  return secret.size() < 12 &&
         secret.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

/// Unquoted, YAML would take asterisks for an alias, and the file would not parse.
void quote_masks(std::string& text, std::string_view original) {
  for (std::size_t at = 0, end = 0; (at = text.find("***", end)) != std::string::npos;) {
    end = std::min(text.find_first_not_of('*', at), text.size());
    const std::size_t line = text.rfind('\n', at) + 1;
    const std::string_view before = trim(original.substr(line, at - line));
    const std::string_view after = original.substr(end, 2);
    const bool is_whole = (before.ends_with(':') || before.ends_with('-')) &&
                          original[at - 1] == ' ' &&
                          (after.empty() || after == " #" || after.find_first_of("\r\n,}") == 0);
    if (is_whole && original[at] != '*') text[at] = text[end - 1] = '"';
  }
}

/// All that lies under `credentials` is secret, but not all under `token`.
SecretLikelihood secrecy_of_path(std::string_view dotted) {
  for (std::size_t dot = dotted.find('.'); dot != std::string_view::npos;
       dot = dotted.find('.', dot + 1)) {
    if (secret_likelihood_of(dotted.substr(0, dot)) == SecretLikelihood::certain)
      return SecretLikelihood::certain;
  }
  return secret_likelihood_of(dotted);
}

/// Of an object such as `{"name": "HF_TOKEN", "value": "..."}`.
SecretLikelihood secrecy_of_pair(const Json& object) {
  const auto name = object.find(object.contains("name") ? "name" : "key");
  return name != object.end() && name->is_string()
             ? secrecy_of_path(name->get_ref<const std::string&>())
             : SecretLikelihood::none;
}

SecretLikelihood secrecy_after(const Json& word) {
  const std::string_view text =
      word.is_string() ? word.get_ref<const std::string&>() : std::string_view();
  return text.starts_with('-') && text.find_first_of("= ") == std::string_view::npos
             ? secret_likelihood_of(text)
             : SecretLikelihood::none;
}

}  // namespace

std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value) {
  if (name.starts_with("WAYPOST_RUN_")) return {};
  std::vector<std::string_view> parts;
  if (value.size() <= 16 * kibibyte) find_secret_shapes(value, parts);
  if (is_secret_value(trim(value), secret_likelihood_of(name))) parts.push_back(trim(value));
  std::erase_if(parts, may_be_a_word);
  return {parts.begin(), parts.end()};
}

Redactor::KeyTest keys_of_store(Path store, std::string key) {
  return [store = std::move(store), key = std::move(key)](std::string_view value) {
    std::error_code unknown;
    return value == key || std::filesystem::exists(store / value, unknown);
  };
}

Redactor::Redactor(const std::vector<std::string>& api_keys, KeyTest is_experiment_key)
    : is_experiment_key_(std::move(is_experiment_key)) {
  for (const std::string& key : api_keys) {
    // What follows a `*` is only the server's address.
    const std::string secret = key.substr(0, key.find('*'));
    add_secret(secret);
    if (secret.size() >= secret_bytes_min) api_keys_.push_back(secret);
  }
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    for (const std::string& secret : secrets_of_variable(name, value))
      add_secret(secret, secret == trim(value) && is_doubtful(secret, secret_likelihood_of(name)));
  }
}

bool Redactor::is_public(std::string_view value) const {
  return is_experiment_key_ && is_key(value) && is_experiment_key_(value);
}

std::vector<std::pair<std::string_view, bool>> Redactor::secrets_in(std::string_view text,
                                                                    TextKind kind) const {
  std::vector<std::string_view> found;
  std::vector<std::string_view> doubtful;
  find_secret_shapes(text, found);
  find_secret_assignments(text, kind, found, doubtful);
  std::ranges::sort(doubtful);
  std::vector<std::pair<std::string_view, bool>> secrets;
  for (const std::string_view value : found) {
    if (!is_public(value)) secrets.emplace_back(value, std::ranges::binary_search(doubtful, value));
  }
  return secrets;
}

void Redactor::add_secret(std::string_view secret, bool is_doubtful) {
  if (secret.size() < secret_bytes_min || secret.find("****") != std::string_view::npos ||
      is_public(secret)) {
    return;
  }
  const auto lock = lock_known_values();
  known_.add(secret);
  if (!is_doubtful) sought_.add(secret);
}

std::size_t Redactor::known_count() const {
  const auto lock = lock_known_values();
  return known_.values().size();
}

std::size_t Redactor::match_bytes_max() const {
  const auto lock = lock_known_values();
  return sought_.match_bytes_max();
}

bool Redactor::finds_known_value(std::string_view bytes) const {
  const auto lock = lock_known_values();
  bool is_found = false;
  sought_.find(bytes, [&](std::size_t, std::size_t) {
    is_found = true;
    return false;
  });
  return is_found;
}

bool Redactor::recognizes_secret(std::string_view file_name, const std::string& bytes) const {
  std::string text;
  try {
    text = text_of_file(bytes);
  } catch (const Error&) {
    text = bytes;  // A binary file may begin like UTF-16 by chance.
  }
  if (text.find('\0') != std::string::npos) return false;
  const SecretLikelihood evidence =
      is_config_or_code(file_name) ? SecretLikelihood::by_value : SecretLikelihood::if_random;
  return std::ranges::any_of(secrets_in(text, text_kind_of(file_name)), [&](const auto& secret) {
    return !secret.second && is_secret_value(secret.first, evidence);
  });
}

std::string Redactor::redact_text(std::string text, TextKind kind) const {
  const std::string original = text;
  for (const auto& [part, is_doubtful] : secrets_in(original, kind))
    mask_part(text, original, part);
  for (const auto& [length, hashes] : fingerprints_) {
    for (std::size_t at = 0; length <= text.size() && at <= text.size() - length; ++at) {
      if (hashes.contains(short_hash(std::string_view(original).substr(at, length))))
        text.replace(at, length, length, '*');
    }
  }
  mask_known(known_, original, text);
  return text;
}

std::string Redactor::redact_name(std::string name) const {
  mask_known(known_, std::string(name), name);
  return name;
}

void Redactor::clean_text(std::string& text, TextKind kind) {
  for (const auto& [part, is_doubtful] : secrets_in(text, kind)) {
    // A word may stand for a secret in a template or a comment, and is then no reason to mask it.
    if (is_secret_value(part, SecretLikelihood::by_value)) add_secret(part, is_doubtful);
  }
  text = redact_text(std::move(text), kind);
}

void Redactor::redact_json(Json& value, SecretLikelihood likelihood) {
  if (value.is_number_integer() && likelihood == SecretLikelihood::certain &&
      dump(value).size() >= 4)
    value = dump(value);
  if (value.is_string()) {
    auto& text = value.get_ref<std::string&>();
    if (!is_secret_value(text, likelihood) || is_public(text)) {
      clean_text(text, TextKind::plain);
      return;
    }
    if (is_secret_value(text, SecretLikelihood::by_value) || text.find(' ') != std::string::npos)
      add_secret(text, is_doubtful(text, likelihood));
    text.assign(text.size(), '*');
  } else if (value.is_array()) {
    SecretLikelihood next = SecretLikelihood::none;
    for (Json& item : value) {
      const bool is_option =
          item.is_string() && item.get_ref<const std::string&>().starts_with("--");
      redact_json(item, std::max(likelihood, is_option ? SecretLikelihood::none : next));
      next = secrecy_after(item);
    }
  } else if (value.is_object()) {
    clean_object(value, likelihood);
  }
}

void Redactor::clean_object(Json& object, SecretLikelihood likelihood) {
  const SecretLikelihood inherited =
      likelihood == SecretLikelihood::certain ? likelihood : SecretLikelihood::none;
  const SecretLikelihood of_pair = secrecy_of_pair(object);
  Json cleaned = Json::object();
  for (const auto& [name, item] : object.items()) {
    redact_json(item, std::max(inherited, name == "value" ? of_pair : secrecy_of_path(name)));
    std::string label = redact_name(name);
    // Two secrets of one length have the same mask, and both of their entries must stay.
    while (cleaned.contains(label)) label += '*';
    cleaned[label] = std::move(item);
  }
  object = std::move(cleaned);
}

void Redactor::redact_json(Json& value) {
  const std::size_t before = known_count();
  redact_json(value, SecretLikelihood::none);
  // A value may stand alone before it stands under its name.
  if (known_count() != before) redact_json(value, SecretLikelihood::none);
}

std::string Redactor::redact_file(std::string_view name, std::string bytes) {
  const std::string text = text_of_file(bytes);
  if (text.find('\0') != std::string::npos) {
    throw Error(ErrorKind::invalid,
                concat(in_quotes(name), " is left out: it cannot be read as text, so its secrets ",
                       "cannot be masked; save it as UTF-8"));
  }
  std::string cleaned;
  for (const std::string_view file : files_of_patch(text)) {
    std::string part(file);
    // Each file of a patch has its own kind, and its name ends the first line.
    clean_text(part, text_kind_of(file.starts_with("diff --git ") ? file.substr(0, file.find('\n'))
                                                                  : name));
    cleaned += part;
  }
  cleaned = redact_text(std::move(cleaned), TextKind::code);
  if (name.ends_with(".yaml") || name.ends_with(".yml")) quote_masks(cleaned, text);
  return cleaned == text ? std::move(bytes) : std::move(cleaned);
}

void Redactor::pass_without_api_keys(const std::function<void(const BlockSink&)>& read,
                                     const BlockSink& take) const {
  if (api_keys_.empty()) {
    read(take);
    return;
  }
  const std::size_t longest = std::ranges::max(api_keys_, {}, &std::string::size).size();
  std::string held;
  read([&](std::string_view block) {
    held += block;
    for (const std::string& key : api_keys_) mask_value(held, held, key);
    const std::size_t safe = held.size() - std::min(held.size(), longest - 1);
    take(std::string_view(held).substr(0, safe));
    held.erase(0, safe);
  });
  take(held);
}

bool Redactor::ends_in_part_of_a_secret(std::string_view text) const {
  constexpr std::size_t telling_bytes = 3;
  const auto lock = lock_known_values();
  return known_.has_prefix_at_end_of(text, telling_bytes);
}

std::vector<std::string> Redactor::fingerprints(std::size_t skipped) const {
  const auto lock = lock_known_values();
  std::vector<std::string> fingerprints;
  for (std::size_t index = skipped; index < known_.values().size(); ++index) {
    const std::string& value = known_.values()[index];
    fingerprints.push_back(concat(value.size(), "-", short_hash(value)));
  }
  return fingerprints;
}

void Redactor::learn_from(const Redactor& other) {
  auto lock = lock_known_values();
  const std::vector<std::string> values = other.known_.values();
  const std::vector<std::string> sought = other.sought_.values();
  lock.unlock();
  for (const std::string& value : values) add_secret(value, true);
  for (const std::string& value : sought) add_secret(value);
  for (const auto& [length, hashes] : other.fingerprints_)
    fingerprints_[length].insert(hashes.begin(), hashes.end());
}

void Redactor::add_fingerprint(const std::string& fingerprint) {
  const std::size_t dash = fingerprint.find('-');
  const auto length = parse_number<std::size_t>(fingerprint.substr(0, dash));
  const auto hash = parse_number<std::uint64_t>(fingerprint.substr(dash + 1));
  if (length && hash) fingerprints_[*length].insert(*hash);
}

}  // namespace waypost::store
