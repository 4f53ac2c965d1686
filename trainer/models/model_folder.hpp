// Opens a Hugging Face model folder: its config, its tokenizer and its special tokens. It reads no
// weights and needs no LibTorch; pretrained.hpp loads the weights.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "store/base/files.hpp"
#include "store/base/limits.hpp"
#include "store/base/text.hpp"
#include "trainer/models/model_config.hpp"
#include "trainer/text/tokenizer.hpp"

namespace waypost::trainer {

/// The limit for each of a folder's files but the weights.
inline constexpr std::size_t model_file_bytes_max = 256 * store::mebibyte;
inline constexpr const char* shard_index_file = "model.safetensors.index.json";

struct ModelFolder {
  /// Throws `invalid` or `not_found`, naming the file and what is wrong with it.
  explicit ModelFolder(const Path& folder);

  /// The folder's absolute path.
  Path path;
  ModelConfig config;
  /// The config as it enters the model's hash, which does not depend on its layout or its dtype.
  std::string hashed_config;
  /// The files that a fine-tuned model needs beside its weights, with their contents.
  std::map<std::string, std::string> files;
  /// Always present once the constructor has returned.
  std::optional<Tokenizer> tokenizer;
  /// The tokens that end a text. Training teaches the first of them.
  Tokens end_tokens;
  std::optional<Token> start_token;
};

/// Returns the files of the folder's tokenizer and chat template, with their contents.
std::map<std::string, std::string> tokenizer_files(const Path& folder);

/// Returns `model.safetensors`, or the shards that its index names. Throws `not_found` for neither.
std::set<Path> weight_files(const Path& folder);

/// Calls `parse` with the file's JSON object, and adds the file's name to any error.
void parse_json_file(const Path& file, const std::function<void(const Json&)>& parse);

}  // namespace waypost::trainer
