#include "trainer/text/tokenizer.hpp"

#include <algorithm>
#include <utility>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {

Tokenizer::Tokenizer(const Json& file, std::size_t model_tokens)
    : model_tokens_(model_tokens),
      normalizer_(file),
      pre_tokenizer_(file),
      model_(file.at("model"), pre_tokenizer_.is_byte_level()),
      token_bytes_(model_.bytes_by_token()) {
  for (const Json& step : steps_of(file, "post_processor", "processors")) {
    if (step.at("type") == "TemplateProcessing") {
      read_template(step);
    } else if (step.at("type") != "ByteLevel") {
      refuse_part("post-processor", step.at("type").get<std::string>());
    }
  }
  if (token_bytes_.size() > model_tokens) {
    throw Error(ErrorKind::invalid,
                concat("it has ", token_bytes_.size(), " tokens, and the model only ", model_tokens,
                       "; use the model's own tokenizer"));
  }
  for (const Json& entry : file.value("added_tokens", Json::array())) read_added(entry);
  // A byte-level vocabulary can be read in only one way, so it needs no decoder.
  if (pre_tokenizer_.is_byte_level()) return;
  for (const Json& step : steps_of(file, "decoder", "decoders")) read_decoder(step);
}

std::string& Tokenizer::bytes_entry(Token token) {
  const auto index = static_cast<std::size_t>(token);
  token_bytes_.resize(std::max(token_bytes_.size(), index + 1));
  return token_bytes_[index];
}

void Tokenizer::read_template(const Json& step) {
  Tokens* side = &opening_;
  for (const Json& piece : step.at("single")) {
    if (piece.contains("Sequence")) {
      side = &closing_;
      continue;
    }
    const std::string name = piece.at("SpecialToken").at("id");
    for (const Json& id : step.at("special_tokens").at(name).at("ids")) {
      side->push_back(token_from(id));
      bytes_entry(side->back());
    }
  }
}

void Tokenizer::read_added(const Json& entry) {
  const std::string text = entry.at("content");
  const bool is_normalized = entry.value("normalized", false);
  const std::string sought = is_normalized ? normalizer_.normalized(text, PiecePlace::first) : text;
  if (sought.empty()) return;
  (is_normalized ? normalized_added_ : raw_added_).add(sought, entry);
  const Token token = added_by_text_[text] = token_from(entry.at("id"));
  // A special token is known by its text, where any other stands for all that it has matched.
  bytes_entry(token) = entry.value("special", false) ? text : sought;
}

void Tokenizer::read_decoder(const Json& step) {
  const std::string type = step.at("type");
  const auto replace = [this](const Pattern& pattern, const std::string& with) {
    for (std::string& bytes : token_bytes_) {
      if (store::is_utf8(bytes)) bytes = pattern.replace_all(bytes, with);
    }
  };
  if (type == "Replace") {
    replace(pattern_of(step), step.at("content"));
  } else if (type == "Metaspace") {
    replace(Pattern(escaped_for_pattern(step.at("replacement").get<std::string>())), " ");
    strips_first_space_ =
        step.value("add_prefix_space", true) && step.value("prepend_scheme", "") != "never";
  } else if (type == "ByteFallback") {
    for (std::string& bytes : token_bytes_) {
      if (const std::optional<char> byte = fallback_byte_of(bytes)) bytes = *byte;
    }
  } else if (type == "Strip" && step.at("content") == " " && step.at("start") <= 1 &&
             step.at("stop") == 0) {
    strips_first_space_ = step.at("start") == 1;
  } else if (type != "Fuse") {
    refuse_part("decoder", type);
  }
}

Tokens Tokenizer::encode(std::string_view text, PiecePlace place) const {
  Tokens tokens;
  encode(text, place,
         [&](std::span<const Token> run) { tokens.insert(tokens.end(), run.begin(), run.end()); });
  return tokens;
}

void Tokenizer::encode(std::string_view text, PiecePlace place, const TokenSink& on_run) const {
  const std::function<void(Token)> on_added = [&](Token token) {
    if (std::cmp_greater_equal(token, model_tokens_)) {
      throw Error(ErrorKind::invalid,
                  concat("the text has the token ", store::in_quotes(token_bytes(token)),
                         ", which the tokenizer knows and the model does not; leave it out"));
    }
    on_run({&token, 1});
  };
  const auto on_normalized = [&](std::string_view piece, PiecePlace its_place) {
    pre_tokenizer_.split(piece, its_place,
                         [&](std::string_view word) { model_.encode(word, on_run); });
  };
  raw_added_.split(text, place, on_added, [&](std::string_view piece, PiecePlace its_place) {
    normalized_added_.split(normalizer_.normalized(piece, its_place), its_place, on_added,
                            on_normalized);
  });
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

std::string_view Tokenizer::token_bytes(Token token) const {
  const auto index = static_cast<std::size_t>(token);
  return index < token_bytes_.size() ? std::string_view(token_bytes_[index]) : "";
}

std::string_view Tokenizer::first_token_bytes(Token token) const {
  const std::string_view bytes = token_bytes(token);
  return bytes.substr(strips_first_space_ && bytes.starts_with(' ') ? 1 : 0);
}

std::optional<Token> Tokenizer::added_token(const std::string& text) const {
  const auto found = added_by_text_.find(text);
  return found == added_by_text_.end() ? std::nullopt : std::optional(found->second);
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
