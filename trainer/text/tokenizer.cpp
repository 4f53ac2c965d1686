#include "trainer/text/tokenizer.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

constexpr const char* gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

[[noreturn]] void refuse_part(std::string_view what, std::string_view name) {
  throw Error(ErrorKind::invalid,
              concat("it has the ", what, " ", store::in_quotes(name), ", which is not supported; ",
                     "only byte-level BPE is, as in GPT-2, Llama 3 and SmolLM"));
}

/// Returns the parts of a `Sequence`, however it is nested, or else the part itself.
std::vector<Json> flattened(const Json& part, const char* list) {
  if (part.is_null()) return {};
  if (part.at("type") != "Sequence") return {part};
  std::vector<Json> parts;
  for (const Json& inner : part.at(list))
    std::ranges::move(flattened(inner, list), std::back_inserter(parts));
  return parts;
}

/// Whether the model is byte-level BPE. Throws `invalid` unless it is that or goes by characters.
bool is_byte_level(const Json& file) {
  const Json& model = file.at("model");
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "unnamed");
  if (type != "BPE") refuse_part("model", type);
  if (model.value("byte_fallback", false)) refuse_part("SentencePiece option", "byte_fallback");
  for (const char* const option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json value = model.value(option, Json());
    if (!value.is_null() && value != 0 && value != Json("")) refuse_part("option", option);
  }
  for (const Json& one : flattened(file.value("normalizer", Json()), "normalizers"))
    refuse_part("normalizer", one.at("type").get<std::string>());
  const std::vector<Json> steps = flattened(file.value("pre_tokenizer", Json()), "pretokenizers");
  if (steps.empty() && model.at("merges").empty()) return false;
  const std::string last = steps.empty() ? "none" : steps.back().at("type");
  if (last != "ByteLevel") refuse_part("last pre-tokenizer", last);
  return true;
}

}  // namespace

Tokenizer::Tokenizer(const Json& file)
    : model_(file.at("model"), is_byte_level(file)), token_bytes_(model_.bytes_by_token()) {
  read_added(file.value("added_tokens", Json::array()));
  read_pre_tokenizers(file.value("pre_tokenizer", Json()));
  for (const Json& one : flattened(file.value("post_processor", Json()), "processors")) {
    if (one.at("type") == "TemplateProcessing") {
      read_template(one);
    } else if (one.at("type") != "ByteLevel") {
      refuse_part("post-processor", one.at("type").get<std::string>());
    }
  }
}

void Tokenizer::read_added(const Json& list) {
  std::map<bool, std::vector<std::string>> by_normalization;
  for (const Json& one : list) {
    const std::string text = one.at("content");
    const Token token = token_from(one.at("id"));
    if (text.empty()) continue;
    added_[text] = {token, one.value("lstrip", false), one.value("rstrip", false),
                    one.value("single_word", false)};
    by_normalization[one.value("normalized", false)].push_back(text);
    token_bytes_.resize(std::max(token_bytes_.size(), static_cast<std::size_t>(token) + 1));
    token_bytes_[static_cast<std::size_t>(token)] = text;
  }
  for (const auto& [is_normalized, texts] : by_normalization) {
    AddedGroup& group = added_groups_.emplace_back();
    for (const std::string& text : texts) {
      group.texts.insert(text);
      group.lengths.insert(text.size());
      group.first_bytes.set(static_cast<unsigned char>(text.front()));
    }
  }
}

void Tokenizer::read_pre_tokenizers(const Json& part) {
  const std::vector<Json> parts = flattened(part, "pretokenizers");
  for (const Json& one : parts) {
    const std::string type = one.at("type");
    PreTokenizer& step = pre_tokenizers_.emplace_back();
    if (type == "ByteLevel" && &one == &parts.back()) {
      step.adds_space = one.value("add_prefix_space", true);
      if (one.value("use_regex", true)) step.pattern.emplace(gpt2_words);
    } else if (type == "Digits") {
      step.pattern.emplace(one.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
    } else if (type == "Split") {
      const Json& pattern = one.at("pattern");
      step.pattern.emplace(pattern.contains("Regex")
                               ? pattern.at("Regex").get<std::string>()
                               : escaped_for_pattern(pattern.at("String").get<std::string>()));
      const std::string behavior = one.at("behavior");
      if (behavior != "Isolated" && behavior != "Removed") refuse_part("Split behavior", behavior);
      (one.value("invert", false) ? step.keeps_rest : step.keeps_matches) = behavior == "Isolated";
    } else {
      refuse_part("pre-tokenizer", type);
    }
  }
}

void Tokenizer::read_template(const Json& part) {
  Tokens* side = &opening_;
  for (const Json& piece : part.at("single")) {
    if (piece.contains("Sequence")) {
      side = &closing_;
      continue;
    }
    const std::string name = piece.at("SpecialToken").at("id");
    for (const Json& id : part.at("special_tokens").at(name).at("ids")) {
      side->push_back(token_from(id));
      token_bytes_.resize(
          std::max(token_bytes_.size(), static_cast<std::size_t>(side->back()) + 1));
    }
  }
}

Tokens Tokenizer::encode(std::string_view text) const {
  Tokens tokens;
  encode_with_added(text, 0, tokens);
  return tokens;
}

Tokens Tokenizer::opening_for(std::string_view text) const {
  const std::string_view first = opening_.empty() ? "" : token_bytes(opening_.front());
  return !first.empty() && store::trim(text).starts_with(first) ? Tokens() : opening_;
}

Tokens Tokenizer::closing_for(std::string_view text) const {
  return !closing_.empty() && ends_in(text, closing_.back()) ? Tokens() : closing_;
}

bool Tokenizer::ends_in(std::string_view text, Token token) const {
  return !token_bytes(token).empty() && store::trim(text).ends_with(token_bytes(token));
}

std::string_view Tokenizer::AddedGroup::longest_at(std::string_view text) const {
  if (!first_bytes[static_cast<unsigned char>(text.front())]) return {};
  for (const std::size_t length : lengths) {
    if (texts.contains(text.substr(0, length))) return text.substr(0, length);
  }
  return {};
}

void Tokenizer::encode_with_added(std::string_view text, std::size_t group, Tokens& tokens) const {
  if (group == added_groups_.size()) {
    split(text, 0, tokens);
    return;
  }
  const auto is_before = [&](const Pattern& kind, std::size_t at) {
    const std::size_t start = at == 0 ? 0 : store::start_of_character(text, at - 1);
    return kind.find(text.substr(start, at - start)).has_value();
  };
  std::size_t done = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view found = added_groups_[group].longest_at(text.substr(at));
    std::size_t first = at;
    at += std::max<std::size_t>(found.size(), 1);
    if (found.empty()) continue;
    const AddedToken& added = added_.find(found)->second;
    if (added.is_single_word && (is_before(word_, first) || word_.find(text.substr(at)))) continue;
    while (added.strips_left && first > done && is_before(spaces_, first))
      first = store::start_of_character(text, first - 1);
    if (added.strips_right) at += spaces_.find(text.substr(at)).value_or("").size();
    encode_with_added(text.substr(done, first - done), group + 1, tokens);
    tokens.push_back(added.token);
    done = at;
  }
  encode_with_added(text.substr(done), group + 1, tokens);
}

void Tokenizer::split(std::string_view text, std::size_t level, Tokens& tokens) const {
  if (text.empty()) return;
  if (level == pre_tokenizers_.size()) {
    model_.encode(text, tokens);
    return;
  }
  const PreTokenizer& step = pre_tokenizers_[level];
  const std::string spaced = step.adds_space && text.front() != ' ' ? concat(" ", text) : "";
  if (!spaced.empty()) text = spaced;
  std::size_t done = 0;
  while (const auto match = step.pattern ? step.pattern->find(text, done) : std::nullopt) {
    const auto first = static_cast<std::size_t>(match->data() - text.data());
    if (step.keeps_rest) split(text.substr(done, first - done), level + 1, tokens);
    if (step.keeps_matches) split(*match, level + 1, tokens);
    done = first + match->size();
  }
  if (step.keeps_rest) split(text.substr(done), level + 1, tokens);
}

std::string_view Tokenizer::token_bytes(Token token) const {
  const auto index = static_cast<std::size_t>(token);
  return index < token_bytes_.size() ? std::string_view(token_bytes_[index]) : "";
}

std::optional<Token> Tokenizer::added_token(const std::string& text) const {
  const auto found = added_.find(text);
  return found == added_.end() ? std::nullopt : std::optional(found->second.token);
}

Json character_tokenizer(std::string_view alphabet) {
  Json vocabulary = Json::object();
  for_each_character(alphabet, [&](std::string_view character) {
    vocabulary.emplace(character, vocabulary.size());
  });
  return {{"version", "1.0"},
          {"added_tokens", Json::array()},
          {"decoder", {{"type", "Fuse"}}},
          {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}}};
}

}  // namespace waypost::trainer
