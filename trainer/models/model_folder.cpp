#include "trainer/models/model_folder.hpp"

#include <algorithm>

#include "store/base/text_reader.hpp"
#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

void require_model_folder(const Path& folder) {
  if (store::is_present(folder / "config.json")) {
    if (store::is_present(folder / "tokenizer.json")) return;
    throw Error(ErrorKind::not_found,
                concat(folder, " has no tokenizer.json; Transformers writes one with ",
                       "AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)"));
  }
  std::string cure = "; name the folder that has it";
  if (!store::is_present(folder)) {
    cure = ", and does not exist; nothing is downloaded, so copy the model's folder here first";
  } else if (store::is_present(folder / "adapter_config.json")) {
    cure = ", and holds a LoRA adapter; name a whole model";
  } else if (store::is_present(folder / "snapshots")) {
    cure = "; name the folder inside its snapshots/";
  }
  throw Error(ErrorKind::not_found, concat(folder, " has no config.json", cure));
}

/// Reads a field that holds one token id, a list of them, or null.
Tokens listed_tokens(const Json& file, const char* name) {
  Tokens tokens;
  for (const Json& id : file.value(name, Json())) {
    if (id.is_number_unsigned()) tokens.push_back(token_from(id));
  }
  return tokens;
}

}  // namespace

void parse_json_file(const Path& file, const std::function<void(const Json&)>& parse) {
  const std::string text = store::read_text_file(file, model_file_bytes_max);
  try {
    require(!text.starts_with("version https://git-lfs"),
            "it is only Git LFS's pointer; fetch it with `git lfs pull`");
    const Json parsed = store::parse_json(text);
    require(parsed.is_object(), "it is not a JSON object");
    parse(parsed);
  } catch (const Json::exception& error) {
    throw Error(ErrorKind::invalid, concat(file, " is not as Transformers writes it (",
                                           error.what(), "); copy it again"));
  } catch (const Error& error) {
    throw Error(error.kind(), concat(file, ": ", error.what()));
  }
}

ModelFolder::ModelFolder(const Path& folder)
    : path(std::filesystem::absolute(folder).lexically_normal()) {
  require(!std::filesystem::is_regular_file(folder), folder, " is a file; name the model's folder");
  const auto read = [&](const char* name, const std::function<void(const Json&)>& parse) {
    if (store::is_present(folder / name)) parse_json_file(folder / name, parse);
  };
  const auto add_end_tokens = [this](const Json& file) {
    std::ranges::copy(listed_tokens(file, "eos_token_id"), std::back_inserter(end_tokens));
  };
  // The config comes first, so that an unsupported model is reported before any missing file.
  read("config.json", [&](Json file) {
    config = parse_model_config(file);
    add_end_tokens(file);
    for (const Token token : listed_tokens(file, "bos_token_id")) start_token = token;
    // Checkpoints store the hash of this form, so it must not change.
    file["dtype"] = file["torch_dtype"] = "float32";
    hashed_config = file.dump(2) + "\n";
  });
  require_model_folder(folder);
  read("tokenizer.json", [this](const Json& file) {
    tokenizer.emplace(file, static_cast<std::size_t>(config.vocab_size));
  });
  read("generation_config.json", add_end_tokens);
  read("tokenizer_config.json", [this](const Json& file) {
    Json named = file.value("eos_token", Json());
    if (named.is_object()) named = Json(named.at("content"));
    const auto token = named.is_string() ? tokenizer->added_token(named) : std::nullopt;
    if (token) end_tokens.insert(end_tokens.begin(), *token);
  });
  std::erase_if(end_tokens, [this](Token token) { return token >= config.vocab_size; });
  if (start_token >= config.vocab_size) start_token.reset();
  files = tokenizer_files(folder);
  for (const char* const name : {"config.json", "generation_config.json"}) {
    if (store::is_present(folder / name))
      files[name] = store::read_text_file(folder / name, model_file_bytes_max);
  }
}

std::map<std::string, std::string> tokenizer_files(const Path& folder) {
  std::map<std::string, std::string> files;
  for (const char* const name :
       {"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json",
        "chat_template.jinja"}) {
    if (store::is_present(folder / name))
      files[name] = store::read_text_file(folder / name, model_file_bytes_max);
  }
  // SentencePiece's binary model is what other programs, such as converters, may read.
  if (const char* const name = "tokenizer.model"; store::is_present(folder / name))
    files[name] = store::read_file(folder / name, model_file_bytes_max);
  return files;
}

std::set<Path> weight_files(const Path& folder) {
  if (store::is_present(folder / "model.safetensors")) return {folder / "model.safetensors"};
  const Path index = folder / shard_index_file;
  if (!store::is_present(index)) {
    const bool has_pickles = std::ranges::any_of(
        store::list_folder(folder),
        [](const std::string& name) { return name.starts_with("pytorch_model"); });
    throw Error(ErrorKind::not_found,
                concat(folder, " has no model.safetensors",
                       has_pickles ? ", and pytorch_model.bin is not read; save the model again "
                                     "with Transformers' save_pretrained"
                                   : ", nor an index of its shards; copy the weights there"));
  }
  std::set<Path> shards;
  parse_json_file(index, [&](const Json& file) {
    for (const Json& name : file.at("weight_map"))
      shards.insert(store::safe_join(folder, name.get<std::string>()));
  });
  return shards;
}

}  // namespace waypost::trainer
