#include "trainer/text/normalizer.hpp"

namespace waypost::trainer {

Normalizer::Normalizer(const Json& file) {
  for (const Json& step : steps_of(file, "normalizer", "normalizers")) {
    const std::string type = step.at("type");
    if (type == "Prepend") {
      steps_.emplace_back([prefix = step.at("prepend").get<std::string>()](const std::string& text,
                                                                           PiecePlace place) {
        return text.empty() || place == PiecePlace::continued ? text : prefix + text;
      });
    } else if (type == "Replace") {
      steps_.emplace_back(
          [pattern = pattern_of(step), with = step.at("content").get<std::string>()](
              const std::string& text, PiecePlace /*place*/) {
            return pattern.replace_all(text, with);
          });
    } else {
      refuse_part("normalizer", type);
    }
  }
}

std::string Normalizer::normalized(std::string_view text, PiecePlace place) const {
  std::string result(text);
  for (const auto& step : steps_) result = step(result, place);
  return result;
}

}  // namespace waypost::trainer
