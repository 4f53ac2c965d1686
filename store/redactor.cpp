#include "store/redactor.hpp"

#include <unistd.h>

#include <algorithm>
#include <memory>

#include "store/limits.hpp"
#include "store/secret_shapes.hpp"
#include "store/text.hpp"

namespace waypost::store {
namespace {

/// A shorter value would mask ordinary words.
constexpr std::size_t known_bytes_min = 8;
constexpr std::size_t printed_bytes_min = 12;

std::uint64_t short_hash(std::string_view text) { return checksum(text) >> 24U; }

std::vector<std::string_view> secrets_in(std::string_view text, TextKind kind) {
  std::vector<std::string_view> found;
  find_secret_shapes(text, found);
  find_secret_assignments(text, kind, found);
  return found;
}

/// `part` lies in `original`, of which `text` is a copy.
void mask_part(std::string& text, std::string_view original, std::string_view part) {
  text.replace(static_cast<std::size_t>(part.data() - original.data()), part.size(), part.size(),
               '*');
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
Secrecy secrecy_of_path(std::string_view dotted) {
  for (std::size_t dot = dotted.find('.'); dot != std::string_view::npos;
       dot = dotted.find('.', dot + 1)) {
    if (secrecy_of(dotted.substr(0, dot)) == Secrecy::certain) return Secrecy::certain;
  }
  return secrecy_of(dotted);
}

/// Of an object such as `{"name": "HF_TOKEN", "value": "..."}`.
Secrecy secrecy_of_pair(const Json& object) {
  const auto name = object.find(object.contains("name") ? "name" : "key");
  return name != object.end() && name->is_string()
             ? secrecy_of_path(name->get_ref<const std::string&>())
             : Secrecy::none;
}

Secrecy secrecy_after(const Json& word) {
  const std::string_view text =
      word.is_string() ? word.get_ref<const std::string&>() : std::string_view();
  return text.starts_with('-') && text.find_first_of("= ") == std::string_view::npos
             ? secrecy_of(text)
             : Secrecy::none;
}

}  // namespace

std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value) {
  if (name.starts_with("WAYPOST_RUN_")) return {};
  std::vector<std::string_view> parts;
  if (value.size() <= 16 * kibibyte) find_secret_shapes(value, parts);
  if (is_secret_value(trim(value), secrecy_of(name))) parts.push_back(trim(value));
  std::erase_if(parts, may_be_a_word);
  return {parts.begin(), parts.end()};
}

Redactor::Redactor(const std::vector<std::string>& api_keys) {
  for (const std::string& key : api_keys) {
    // What follows a `*` is only the server's address.
    const std::string secret = key.substr(0, key.find('*'));
    learn(secret);
    if (secret.size() >= known_bytes_min) api_keys_.push_back(secret);
  }
  for (char* const* entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('='));
    const std::string_view value = text.substr(std::min(name.size() + 1, text.size()));
    for (const std::string& secret : secrets_of_variable(name, value)) learn(secret);
  }
}

Redactor::~Redactor() {
  for (const auto& slot : known_) delete slot.load();
}

template <typename Use>
void Redactor::for_each_known(const Use& use) const {
  for (const auto& slot : known_) {
    const std::string* const value = slot.load();
    if (value == nullptr) return;
    use(*value);
  }
}

void Redactor::learn(std::string_view secret) {
  if (secret.size() < known_bytes_min || secret.find("****") != std::string_view::npos) return;
  auto copy = std::make_unique<const std::string>(secret);
  for (auto& slot : known_) {
    const std::string* held = nullptr;
    if (slot.compare_exchange_strong(held, copy.get())) held = copy.release();
    if (*held == secret) return;
  }
}

std::string Redactor::masked(std::string text, TextKind kind) const {
  const std::string original = text;
  for (const std::string_view part : secrets_in(original, kind)) mask_part(text, original, part);
  for_each_known([&](const std::string& value) { mask_value(text, original, value); });
  for (const auto& [length, hash] : prints_) {
    for (std::size_t at = 0; length <= text.size() && at <= text.size() - length; ++at) {
      if (short_hash(std::string_view(original).substr(at, length)) == hash)
        text.replace(at, length, length, '*');
    }
  }
  return text;
}

void Redactor::clean_text(std::string& text, TextKind kind) {
  for (const std::string_view part : secrets_in(text, kind)) {
    // A word may stand for a secret in a template or a comment, and is then no reason to mask it.
    if (is_secret_value(part, Secrecy::by_value)) learn(part);
  }
  text = masked(std::move(text), kind);
}

void Redactor::clean(Json& value, Secrecy secrecy) {
  if (value.is_number_integer() && secrecy == Secrecy::certain && dump(value).size() >= 4)
    value = dump(value);
  if (value.is_string()) {
    auto& text = value.get_ref<std::string&>();
    if (!is_secret_value(text, secrecy)) {
      clean_text(text, TextKind::plain);
      return;
    }
    if (is_secret_value(text, Secrecy::by_value) || text.find(' ') != std::string::npos)
      learn(text);
    text.assign(text.size(), '*');
  } else if (value.is_array()) {
    Secrecy next = Secrecy::none;
    for (Json& item : value) {
      const bool is_option =
          item.is_string() && item.get_ref<const std::string&>().starts_with("--");
      clean(item, std::max(secrecy, is_option ? Secrecy::none : next));
      next = secrecy_after(item);
    }
  } else if (value.is_object()) {
    const Secrecy inherited = secrecy == Secrecy::certain ? secrecy : Secrecy::none;
    const Secrecy of_pair = secrecy_of_pair(value);
    for (const auto& [name, item] : value.items())
      clean(item, std::max(inherited, name == "value" ? of_pair : secrecy_of_path(name)));
  }
}

void Redactor::clean(Json& value) {
  const auto count_known = [this] {
    return std::ranges::count_if(known_, [](const auto& slot) { return slot.load() != nullptr; });
  };
  const auto before = count_known();
  clean(value, Secrecy::none);
  // A value may stand alone before it stands under its name.
  if (count_known() != before) clean(value, Secrecy::none);
}

std::string Redactor::cleaned_file(std::string_view name, std::string bytes) {
  const bool is_utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  const std::string text = is_utf16 ? decode_text_file(bytes) : bytes;
  std::string cleaned;
  for (std::size_t at = 0, end = 0; at < text.size(); at = end) {
    // Each file of a patch has its own kind.
    const bool is_patch = text.compare(at, 11, "diff --git ") == 0;
    end = is_patch ? std::min(text.find("\ndiff --git ", at), text.size() - 1) + 1 : text.size();
    std::string part = text.substr(at, end - at);
    clean_text(part,
               text_kind_of(is_patch ? std::string_view(part).substr(0, part.find('\n')) : name));
    cleaned += part;
  }
  cleaned = masked(std::move(cleaned), TextKind::code);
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
  bool does = false;
  for_each_known([&](std::string_view value) {
    for (std::size_t length = telling_bytes; length < value.size() && !does; ++length)
      does = text.ends_with(value.substr(0, length));
  });
  return does;
}

std::set<std::string> Redactor::prints() const {
  std::set<std::string> prints;
  for_each_known([&](const std::string& value) {
    if (value.size() >= printed_bytes_min || std::ranges::count(api_keys_, value) > 0)
      prints.insert(concat(value.size(), "-", short_hash(value)));
  });
  return prints;
}

void Redactor::learn_from(const Redactor& other) {
  other.for_each_known([this](const std::string& value) { learn(value); });
  prints_.insert(other.prints_.begin(), other.prints_.end());
}

void Redactor::add_print(const std::string& print) {
  const std::size_t dash = print.find('-');
  const auto length = parse_number<std::size_t>(print.substr(0, dash));
  const auto hash = parse_number<std::uint64_t>(print.substr(dash + 1));
  if (length && hash) prints_.emplace(*length, *hash);
}

}  // namespace waypost::store
