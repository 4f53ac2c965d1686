#include "store/outbound/anonymizer.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "store/base/environment.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "store/secrets/redactor.hpp"

namespace waypost::store {
namespace {

constexpr std::string_view user_mask = "***";
constexpr std::string_view host_mask = "***host";

bool is_word_character_at(const std::string& text, std::size_t at) {
  // In JSON and in a repr, `\n` and the like may stand right before a word.
  return at < text.size() && is_letter_or_digit(text[at]) && (at == 0 || text[at - 1] != '\\');
}

void drop_naming_fields(const std::string& topic, Json& value) {
  if (topic == "system_info" && value.is_object()) {
    std::erase_if(value.get_ref<Json::object_t&>(),
                  [](const auto& entry) { return entry.first.starts_with("SLURM_"); });
  }
  if (topic == "configs") value = Json::object();
  if (!value.is_object() || (topic != "host" && topic != "git" && topic != "launch")) return;
  for (const char* field : {"hostname", "ip", "user", "env", "executable", "root", "origin",
                            "directory", "package_folders", "variables", "wrapper"}) {
    value.erase(field);
  }
}

bool holds_any(std::string_view bytes, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return memmem(bytes.data(), bytes.size(), pattern.data(), pattern.size()) != nullptr;
  });
}

}  // namespace

Anonymizer::Anonymizer(const Experiment& experiment) {
  // The order numbers the masks, so what the experiment recorded first comes first.
  for (const Attempt& attempt : experiment.attempts()) add_name(attempt.start.host, host_mask);
  for (const HistoryEvent& event : experiment.history().events) {
    if (event.kind != EventKind::detail || !event.body().at("value").is_object()) continue;
    for (const std::string field : {"hostname", "ip", "user"}) {
      const Json name = event.body().at("value").value(field, Json());
      if (name.is_string()) add_name(name, field == "user" ? user_mask : host_mask);
    }
  }
  add_name(host_name(), host_mask);
  for (const char* name : {"USER", "LOGNAME"}) add_name(get_env(name), user_mask);
}

void Anonymizer::add_name(const std::string& name, std::string_view mask) {
  // These name nobody, and are words of their own in other text.
  constexpr std::array<std::string_view, 4> generic{"root", "user", "host", "localhost"};
  if (name.size() < 2 || std::ranges::count(generic, name) > 0 ||
      masks_.contains({name.size(), name})) {
    return;
  }
  const int number = ++counts_by_mask_[mask];
  masks_[{name.size(), name}] = number == 1 ? std::string(mask) : concat(mask, number);
  const bool has_domain = mask == host_mask && name.find('.') != std::string::npos &&
                          std::isdigit(static_cast<unsigned char>(name.back())) == 0;
  if (has_domain) add_name(name.substr(0, name.find('.')), mask);
}

AttemptStart Anonymizer::without_names(AttemptStart start) const {
  // Without these two, the uploader's own settings say where the experiment is sent.
  if (redact_text(start.workspace) != start.workspace) start.workspace.clear();
  if (redact_text(start.project) != start.project) start.project.clear();
  start.host.clear();
  start.slurm_job.clear();
  start.process = {};
  return start;
}

std::string Anonymizer::replaced(std::string text, bool is_name) const {
  for (const auto& [sized_name, own_mask] : masks_) {
    const auto& [size, name] = sized_name;
    std::string result;
    std::size_t copied = 0;
    for (std::size_t at = text.find(name); at != std::string::npos; at = text.find(name, at + 1)) {
      if (at < copied || is_word_character_at(text, at - 1) ||
          is_word_character_at(text, at + size))
        continue;
      result.append(text, copied, at - copied).append(is_name ? own_mask : user_mask);
      copied = at + size;
    }
    if (copied > 0) text = result.append(text, copied);
  }
  return text;
}

std::string Anonymizer::redact_text(std::string text) const {
  return replaced(std::move(text), false);
}

std::string Anonymizer::renamed(std::string name) const { return replaced(std::move(name), true); }

void Anonymizer::rename_all(Json& value) const {
  if (value.is_string()) value = renamed(value);
  if (!value.is_structured()) return;
  for (Json& item : value) rename_all(item);
  if (!value.is_object()) return;
  Json with_new_keys = Json::object();
  for (const auto& [key, item] : value.items()) with_new_keys[renamed(key)] = std::move(item);
  value = std::move(with_new_keys);
}

void Anonymizer::mask_all(Json& value, bool has_users_keys) const {
  if (value.is_string()) value = redact_text(value);
  if (!value.is_structured()) return;
  for (Json& item : value) mask_all(item, false);
  if (has_users_keys) rename_all(value);
}

void Anonymizer::redact_json(EventKind kind, Json& body) const {
  if (kind == EventKind::start)
    body = parse_stored_json(encode_start(without_names(decode_start(body))));
  // These are hashes of folders' names, from which a user's name could be guessed.
  if (kind == EventKind::import && body.contains("path"))
    body.update({{"folders", Json::array()}, {"path", "-"}});
  if (kind == EventKind::secret) rename_all(body.at("files"));
  if (kind == EventKind::detail) drop_naming_fields(body.at("topic"), body.at("value"));
  const bool has_name =
      kind == EventKind::name || (kind == EventKind::edit && body.contains("name"));
  if (has_name) mask_all(body.at("name"), false);
  if (body.contains("logged_name")) mask_all(body.at("logged_name"), false);
  if (kind == EventKind::params) {
    for (Json& entry : body.at("values")) redact_json(EventKind::other, entry);
  }
  if (!has_users_text(kind)) return;
  for (const char* field : {"value", "error", "tags", "removed_tags", "note", "title", "text",
                            "html", "uri", "metadata"}) {
    if (body.contains(field)) mask_all(body.at(field), true);
  }
  for (const char* field : {"name", "logged_name", "path", "context", "model", "extras"}) {
    if (body.contains(field)) rename_all(body.at(field));
  }
}

bool Anonymizer::is_harmless_vocabulary(const Path& name, std::uint64_t size,
                                        const std::function<std::string()>& read) const {
  constexpr std::array<std::string_view, 7> stems{
      "tokenizer", "vocab", "merges", "added_tokens", "spiece", "sentencepiece.bpe", "tokens"};
  const bool is_vocabulary =
      std::ranges::count(stems, name.stem().native()) > 0 && !is_config_or_code(name.native());
  if (!is_vocabulary || size > masked_file_bytes_max) return false;
  std::vector<std::string> in_paths;
  in_paths.reserve(masks_.size());
  for (const auto& [sized_name, mask] : masks_)
    in_paths.push_back(concat("/", sized_name.second, "/"));
  return !holds_any(read(), in_paths);
}

std::optional<std::string> Anonymizer::redact_file(std::string bytes) const {
  if (bytes.find('\0') != std::string::npos || !is_utf8(bytes)) return std::nullopt;
  return redact_text(std::move(bytes));
}

std::optional<std::string> Anonymizer::redact_file(const FileExtents& content) const {
  // A look at the start spares reading a model's weights whole.
  if (content.size() > masked_file_bytes_max ||
      content.slice(0, 64 * kibibyte).read_all().find('\0') != std::string::npos) {
    return std::nullopt;
  }
  return redact_file(content.read_all());
}

std::vector<std::string> Anonymizer::patterns_for(std::uint64_t file_bytes) const {
  // With this many bytes, fewer than one in a thousand random files has the pattern.
  const double bytes_min = std::log2(1000.0 * static_cast<double>(file_bytes + 1)) / 8;
  std::vector<std::string> patterns;
  for (const auto& [sized_name, mask] : masks_) {
    const std::string& name = sized_name.second;
    if (static_cast<double>(name.size()) >= bytes_min) {
      patterns.push_back(name);
      for (const std::string& wide : wide_encodings_of(name)) patterns.push_back(wide);
    } else {
      const bool is_tiny = static_cast<double>(name.size() + 2) < bytes_min;
      patterns.push_back(concat(is_tiny ? "/home/" : "/", name, "/"));
    }
  }
  return patterns;
}

bool Anonymizer::finds_name_in(std::string_view bytes) const {
  return holds_any(bytes, patterns_for(bytes.size()));
}

bool Anonymizer::finds_name_in(const FileExtents& content) const {
  const std::vector<std::string> patterns = patterns_for(content.size());
  bool is_found = false;
  std::string window;
  content.for_each_block([&](std::string_view block) {
    if (is_found) return;
    window.erase(0, window.size() - std::min(window.size(), name_bytes_max));
    is_found = holds_any(window.append(block), patterns);
  });
  return is_found;
}

}  // namespace waypost::store
