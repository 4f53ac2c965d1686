#include "store/secrets/redactor.hpp"

#include <unistd.h>

#include <algorithm>

#include "store/base/hash.hpp"
#include "store/base/limits.hpp"
#include "store/base/regex.hpp"
#include "store/base/text.hpp"
#include "store/base/text_reader.hpp"
#include "store/config/destination.hpp"
#include "store/secrets/credential_files.hpp"
#include "store/secrets/patterns.hpp"

namespace waypost::store {
namespace {

/// Forty bits are enough to recognize a value, and too few to give away a generated one.
std::uint64_t short_hash(std::string_view text) { return checksum(text) >> 24U; }

/// Throws `invalid`, naming the line and the cure, unless the bytes are text.
void require_text(std::string_view name, std::string_view bytes) {
  try {
    for (TextReader reader(escape_controls(name), bytes); reader.next_line();) continue;
  } catch (const Error& error) {
    throw Error(ErrorKind::invalid,
                concat(in_quotes(name),
                       " is left out, since its secrets cannot be masked: ", error.what()));
  }
}

/// Masks in `text` what `part` is in `original`, of which `text` is a copy.
void mask_part(std::string& text, std::string_view original, std::string_view part) {
  text.replace(static_cast<std::size_t>(part.data() - original.data()), part.size(), part.size(),
               '*');
}

void mask_value(std::string& text, std::string_view original, std::string_view value) {
  for (std::size_t at = original.find(value); at != std::string::npos;
       at = original.find(value, at + value.size()))
    text.replace(at, value.size(), value.size(), '*');
}

/// A password such as `postgres` or `training` is also a word in names and messages, so masking it
/// everywhere would do more harm than good.
bool may_be_a_word(std::string_view secret) {
  return secret.size() < 12 &&
         secret.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == std::string_view::npos;
}

/// Puts quotes in place of the ends of each mask that is a whole YAML value. Without them, YAML
/// would take the asterisks for an alias, and the file would not parse.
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

/// Judges a dotted name. All that lies under `credentials` is secret, but not all under `token`.
SecretLikelihood likelihood_of_path(std::string_view dotted) {
  for (std::size_t dot = dotted.find('.'); dot != std::string_view::npos;
       dot = dotted.find('.', dot + 1)) {
    if (secret_likelihood_of(dotted.substr(0, dot)) == SecretLikelihood::certain)
      return SecretLikelihood::certain;
  }
  return secret_likelihood_of(dotted);
}

/// Judges the value in an object such as `{"name": "HF_TOKEN", "value": "..."}` by its name.
SecretLikelihood likelihood_of_pair(const Json& object) {
  const auto name = object.find(object.contains("name") ? "name" : "key");
  return name != object.end() && name->is_string()
             ? likelihood_of_path(name->get_ref<const std::string&>())
             : SecretLikelihood::none;
}

/// Judges what follows this argument in a command, if the argument is an option.
SecretLikelihood likelihood_after(const Json& argument) {
  const std::string_view text =
      argument.is_string() ? argument.get_ref<const std::string&>() : std::string_view();
  return text.starts_with('-') && text.find_first_of("= ") == std::string_view::npos
             ? secret_likelihood_of(text)
             : SecretLikelihood::none;
}

}  // namespace

std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value) {
  // These are what `waypost run` tells its command, and none is a secret.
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
  const auto add_variable = [this](std::string_view name, std::string_view value) {
    for (const std::string& secret : secrets_of_variable(name, value))
      add_secret(secret, secret == trim(value) && is_doubtful(secret, secret_likelihood_of(name)));
  };
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    add_variable(name, text.substr(std::min(name.size() + 1, text.size())));
  }
  // This one may be in MLflow's file of credentials instead.
  add_variable("MLFLOW_TRACKING_PASSWORD", mlflow_credential("MLFLOW_TRACKING_PASSWORD"));
}

bool Redactor::is_public(std::string_view value) const {
  return is_experiment_key_ && is_key(value) && is_experiment_key_(value);
}

std::vector<std::pair<std::string_view, bool>> Redactor::secrets_in(std::string_view text,
                                                                    TextKind kind) const {
  std::vector<std::string_view> found;
  std::vector<std::string_view> doubtful;
  try {
    find_secret_shapes(text, found);
    find_secret_assignments(text, kind, found, doubtful);
  } catch (const RegexLimitReached&) {
    // PCRE2 does not say where it gave up, so any line of this text may hold a secret.
    found = split(text, "\n");
  }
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
  const MutexLock lock(fork_safe_mutex);
  known_.add(secret);
  if (!is_doubtful) sought_.add(secret);
}

std::size_t Redactor::known_count() const {
  const MutexLock lock(fork_safe_mutex);
  return known_.values().size();
}

std::size_t Redactor::shortest_known() const {
  const MutexLock lock(fork_safe_mutex);
  std::size_t shortest = SIZE_MAX;
  for (const std::string& value : known_.values()) shortest = std::min(shortest, value.size());
  return shortest;
}

std::size_t Redactor::match_bytes_max() const {
  const MutexLock lock(fork_safe_mutex);
  return sought_.match_bytes_max();
}

bool Redactor::finds_known_value(std::string_view bytes) const {
  const MutexLock lock(fork_safe_mutex);
  bool is_found = false;
  sought_.find(bytes, [&](std::size_t, std::size_t) {
    is_found = true;
    return false;
  });
  return is_found;
}

bool Redactor::recognizes_secret(std::string_view file_name, const std::string& bytes) const {
  // A binary file usually has a NUL near its start, and a dataset may have a million of them.
  std::string text;
  TextReader reader("", bytes);
  while (const auto line = reader.next_unchecked_line(256)) {
    if (line->text.find('\0') != std::string_view::npos) return false;
    text.append(line->text).append(line->has_end ? "\n" : "");
  }
  const SecretLikelihood evidence =
      is_config_or_code(file_name) ? SecretLikelihood::by_value : SecretLikelihood::if_random;
  return std::ranges::any_of(secrets_in(text, text_kind_of(file_name)), [&](const auto& secret) {
    return !secret.second && is_secret_value(secret.first, evidence);
  });
}

void Redactor::mask_known(std::string_view original, std::string& text) const {
  const MutexLock lock(fork_safe_mutex);
  known_.find(original, [&](std::size_t at, std::size_t length) {
    text.replace(at, length, length, '*');
    return true;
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
  mask_known(original, text);
  return text;
}

std::string Redactor::redact_name(std::string name) const {
  const std::string original = name;
  std::vector<std::string_view> found;
  try {
    find_secret_shapes(original, found);
  } catch (const RegexLimitReached&) {
    found = {original};
  }
  for (const std::string_view part : found) {
    if (!is_public(part)) mask_part(name, original, part);
  }
  mask_known(original, name);
  return name;
}

void Redactor::learn_and_redact(std::string& text, TextKind kind) {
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
      learn_and_redact(text, TextKind::plain);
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
      next = likelihood_after(item);
    }
  } else if (value.is_object()) {
    redact_object(value, likelihood);
  }
}

void Redactor::redact_object(Json& object, SecretLikelihood likelihood) {
  const SecretLikelihood inherited =
      likelihood == SecretLikelihood::certain ? likelihood : SecretLikelihood::none;
  const SecretLikelihood of_pair = likelihood_of_pair(object);
  Json redacted = Json::object();
  for (const auto& [name, item] : object.items()) {
    redact_json(item, std::max(inherited, name == "value" ? of_pair : likelihood_of_path(name)));
    std::string label = redact_name(name);
    // Two secrets of one length have the same mask, and both of their entries must stay.
    while (redacted.contains(label)) label += '*';
    redacted[label] = std::move(item);
  }
  object = std::move(redacted);
}

void Redactor::redact_json(Json& value) {
  const std::size_t before = known_count();
  redact_json(value, SecretLikelihood::none);
  // A value may stand alone before it stands under its name.
  if (known_count() != before) redact_json(value, SecretLikelihood::none);
}

std::string Redactor::redact_file(std::string_view name, std::string bytes) {
  const std::string text = decode_text_file(bytes);
  // Nothing is learned from binary data.
  if (text.find('\0') != std::string::npos) require_text(name, bytes);
  std::string redacted;
  for (const std::string_view file : files_of_patch(text)) {
    std::string part(file);
    // Each file of a patch has its own kind, and its name ends the first line.
    learn_and_redact(
        part,
        text_kind_of(file.starts_with("diff --git ") ? file.substr(0, file.find('\n')) : name));
    redacted += part;
  }
  // This comes after the learning, so that a `.env` with one stray byte still gives up its secrets.
  // Git's patch joins files of any encoding, and is masked as bytes.
  if (!name.ends_with(".patch") && !is_utf8(text)) require_text(name, bytes);
  // A value may stand alone in an earlier file of a patch than the one that names it.
  redacted = redact_text(std::move(redacted), TextKind::code);
  if (name.ends_with(".yaml") || name.ends_with(".yml")) quote_masks(redacted, text);
  // A file that was UTF-8 already is masked in place, and so keeps its size.
  if (bytes.ends_with(text))
    return bytes.replace(bytes.size() - text.size(), text.size(), redacted);
  // UTF-8 that was appended to a file in UTF-16 decodes to other characters, and escapes the masks.
  if (!secrets_in(bytes, text_kind_of(name)).empty()) {
    throw Error(
        ErrorKind::invalid,
        concat(in_quotes(name), " is left out, since it mixes two encodings; save it as UTF-8"));
  }
  return redacted == text ? std::move(bytes) : std::move(redacted);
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
    // The last bytes may be the start of a key that ends in the next block.
    const std::size_t safe = held.size() - std::min(held.size(), longest - 1);
    take(std::string_view(held).substr(0, safe));
    held.erase(0, safe);
  });
  take(held);
}

bool Redactor::ends_in_part_of_a_secret(std::string_view text) const {
  constexpr std::size_t prefix_bytes_min = 3;
  const MutexLock lock(fork_safe_mutex);
  return known_.has_prefix_at_end_of(text, prefix_bytes_min);
}

std::vector<std::string> Redactor::fingerprints(std::size_t skipped) const {
  const MutexLock lock(fork_safe_mutex);
  std::vector<std::string> fingerprints;
  for (std::size_t index = skipped; index < known_.values().size(); ++index) {
    const std::string& value = known_.values()[index];
    fingerprints.push_back(concat(value.size(), "-", short_hash(value)));
  }
  return fingerprints;
}

void Redactor::learn_from(const Redactor& other) {
  const auto [values, sought] = [&] {
    const MutexLock lock(fork_safe_mutex);
    return std::pair(other.known_.values(), other.sought_.values());
  }();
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
