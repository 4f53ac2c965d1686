// Shows the Python tests what the trainer's parts compute:
//
//   trainer-probe library JSON
//   trainer-probe encode TOKENIZER.json TEXTS.json      the tokens of each, and its spelling
//   trainer-probe encode-file TOKENIZER.json TEXT_FILE  as training reads it
//   trainer-probe model FOLDER BATCH fused|plain        logits and gradients, in that file

#include "tests/trainer/probe.hpp"

#include <fstream>
#include <iostream>

#include <waypost/trainer/safetensors.hpp>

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
  trainer::write_tokens(file, scratch.path(), tokenizer, {.format = "text"}, [] {});
  const trainer::TokenFile tokens(scratch.path());
  std::cout << Json(tokens.tokens(0, tokens.token_count()));
}

void run_model(const std::vector<std::string>& arguments) {
  const auto model = trainer::load_pretrained(trainer::ModelFolder(arguments.at(1))).model;
  model->set_optimized(arguments.at(3) == "fused");
  model->eval();
  const SafetensorsFile file(arguments.at(2));
  const Tensors batch{{"input_ids", file.read("input_ids")}, {"labels", file.read("labels")}};
  const Output output = model->forward(batch);
  const torch::Tensor loss = output.loss_sum / output.count;
  loss.backward();
  Tensors results{{"loss", loss},
                  {"logits", model->logits(model->hidden(batch.at("input_ids"), nullptr))}};
  for (const auto& [name, weights] : model->saved().weights) results[name] = weights.grad();
  save_safetensors(results, arguments.at(3));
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
