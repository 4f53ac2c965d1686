// Shows the Python tests what the trainer's parts compute:
//
//   trainer-probe library JSON
//   trainer-probe encode TOKENIZER.json TEXTS.json      the tokens of each, and its spelling
//   trainer-probe encode-file TOKENIZER.json TEXT_FILE  as training reads it
//   trainer-probe model FOLDER BATCH                    logits and gradients, in `fused` and
//   `plain`

#include "tests/trainer/probe.hpp"

#include <fstream>
#include <iostream>

#include <waypost/trainer/safetensors.hpp>

#include "trainer/layers/fused.hpp"
#include "trainer/models/pretrained.hpp"
#include "trainer/text/data_files.hpp"

namespace waypost::test {
namespace {

Json json_in(const std::string& file) { return Json::parse(std::ifstream(file)); }

void encode_texts(const trainer::Tokenizer& tokenizer, const Json& texts) {
  Json results = Json::array();
  for (const Json& text : texts) {
    trainer::Tokens tokens = tokenizer.opening();
    std::string spelled;
    for (const trainer::Token token : tokenizer.encode(text.get<std::string>())) {
      const bool is_first = tokens.size() == tokenizer.opening().size();
      spelled += is_first ? tokenizer.first_token_bytes(token) : tokenizer.token_bytes(token);
      tokens.push_back(token);
    }
    tokens.insert(tokens.end(), tokenizer.closing().begin(), tokenizer.closing().end());
    results.push_back({{"tokens", tokens}, {"spelled", spelled}});
  }
  std::cout << store::dump(results);
}

void encode_file(const trainer::Tokenizer& tokenizer, const std::string& file) {
  const store::TempFolder scratch;
  trainer::write_tokens(trainer::find_data(file), scratch.path(), tokenizer, {.format = "text"},
                        [] {});
  const trainer::TokenFile tokens(scratch.path());
  std::cout << Json(tokens.tokens(0, tokens.token_count()));
}

/// Returns the logits of a row's tokens, of which all but the first three are fed one at a time.
torch::Tensor logits_with_cache(const trainer::LanguageModel& model, const torch::Tensor& row) {
  const torch::NoGradGuard no_gradients;
  std::vector<trainer::KvCache> cache;
  std::vector<torch::Tensor> logits;
  for (std::int64_t first = 0, end = 3; end <= row.size(1); first = end++)
    logits.push_back(model.logits(model.hidden(row.slice(1, first, end), {}, &cache)));
  return torch::cat(logits, 1);
}

void run_model(const std::vector<std::string>& arguments) {
  const auto model =
      trainer::load_pretrained(trainer::ModelFolder(arguments.at(1)), trainer::WeightUse::trained)
          .model;
  model->eval();
  const SafetensorsFile file(arguments.at(2));
  Tensors batch;
  for (const std::string& name : file.names()) batch[name] = file.read(name);
  const torch::Tensor& tokens = batch.at("input_ids");
  const torch::Tensor positions =
      batch.contains("position_ids") ? batch.at("position_ids") : torch::Tensor();
  for (const auto& [layers, operations] : {std::pair("fused", &trainer::fused_operations()),
                                           {"plain", &trainer::libtorch_operations()},
                                           {"gpu", &trainer::gpu_operations()}}) {
    model->set_operations(*operations);
    model->zero_grad();
    const Output output = model->forward(batch);
    const torch::Tensor loss = output.loss_sum / output.count;
    loss.backward();
    Tensors results{{"loss", loss},
                    {"logits", model->logits(model->hidden(tokens, positions))},
                    {"cached", logits_with_cache(*model, tokens.slice(0, 0, 1))}};
    for (const auto& [name, weights] : model->saved().weights) results[name] = weights.grad();
    save_safetensors(results, layers);
  }
}

}  // namespace
}  // namespace waypost::test

int main(int argc, char** argv) try {
  namespace test = waypost::test;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.at(0) == "library") return test::use_library(test::Json::parse(arguments.at(1)));
  if (arguments[0] == "model") {
    test::run_model(arguments);
    return 0;
  }
  const waypost::trainer::Tokenizer tokenizer(test::json_in(arguments.at(1)));
  if (arguments[0] == "encode") test::encode_texts(tokenizer, test::json_in(arguments.at(2)));
  if (arguments[0] == "encode-file") test::encode_file(tokenizer, arguments.at(2));
} catch (const std::exception& error) {
  std::cerr << std::string(error.what()) + "\n";
  return 1;
}
