#include "trainer/text/tokenizer_parts.hpp"

#include <algorithm>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

void add_steps(const Json& part, const char* list, std::vector<Json>& steps) {
  if (part.is_null()) return;
  if (part.at("type") != "Sequence") {
    steps.push_back(part);
    return;
  }
  for (const Json& inner : part.at(list)) add_steps(inner, list, steps);
}

}  // namespace

void refuse_part(std::string_view what, std::string_view name) {
  throw Error(ErrorKind::invalid,
              concat("it has the ", what, " ", store::in_quotes(name), ", which is not supported; ",
                     "only BPE is, as in GPT-2, Llama, Qwen, Mistral and Gemma"));
}

std::vector<Json> steps_of(const Json& file, const char* name, const char* list) {
  std::vector<Json> steps;
  add_steps(file.value(name, Json()), list, steps);
  return steps;
}

Pattern pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return Pattern(pattern.contains("Regex")
                     ? pattern.at("Regex").get<std::string>()
                     : escaped_for_pattern(pattern.at("String").get<std::string>()));
}

}  // namespace waypost::trainer
