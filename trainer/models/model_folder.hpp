#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "store/base/files.hpp"
#include "store/base/text.hpp"
#include "trainer/models/model_config.hpp"
#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// A Hugging Face folder, but for its weights. Its JSON files may have 256 MiB each.
struct ModelFolder {
  /// Throws `invalid` or `not_found`, naming the file and what is wrong with it.
  explicit ModelFolder(const store::Path& folder);

  /// Absolute.
  store::Path path;
  ModelConfig config;
  /// The files that a fine-tuned model needs beside its weights, with their contents.
  std::map<std::string, std::string> files;
  std::optional<Tokenizer> tokenizer;
  /// What ends a text. The first is the one that training teaches.
  Tokens end_tokens;
  std::optional<Token> start_token;
};

/// Gives `parse` the file's JSON, and puts the file's name before what that throws.
void parse_json_file(const store::Path& file, const std::function<void(const store::Json&)>& parse);

}  // namespace waypost::trainer
