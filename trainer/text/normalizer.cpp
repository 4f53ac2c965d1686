#include "trainer/text/normalizer.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>

namespace waypost::trainer {
namespace {

/// Returns the text in the Unicode normalization form that `options` describe.
std::string in_normal_form(const std::string& text, int options) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; })) return text;
  utf8proc_uint8_t* bytes = nullptr;
  const utf8proc_ssize_t size =
      utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &bytes,
                   static_cast<utf8proc_option_t>(options | UTF8PROC_STABLE));
  const std::unique_ptr<utf8proc_uint8_t, decltype(&std::free)> owner(bytes, std::free);
  // The text is valid, so only memory can be lacking.
  if (size < 0) throw std::bad_alloc();
  return {reinterpret_cast<const char*>(bytes), static_cast<std::size_t>(size)};
}

}  // namespace

Normalizer::Normalizer(const Json& file) {
  const std::map<std::string, int> forms{{"NFC", UTF8PROC_COMPOSE},
                                         {"NFD", UTF8PROC_DECOMPOSE},
                                         {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                                         {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
  for (const Json& step : steps_of(file, "normalizer", "normalizers")) {
    const std::string type = step.at("type");
    if (forms.contains(type)) {
      steps_.emplace_back(
          [options = forms.at(type)](const std::string& text, PiecePlace /*place*/) {
            return in_normal_form(text, options);
          });
    } else if (type == "Prepend") {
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
