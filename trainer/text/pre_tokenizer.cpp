#include "trainer/text/pre_tokenizer.hpp"

#include <algorithm>
#include <map>

namespace waypost::trainer {
namespace {

constexpr const char* gpt2_words =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

}  // namespace

PreTokenizer::PreTokenizer(const Json& file) {
  for (const Json& step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    const std::string type = step.at("type");
    if (is_byte_level_) refuse_part("pre-tokenizer after ByteLevel", type);
    is_byte_level_ = type == "ByteLevel";
    steps_.push_back(read_step(step));
  }
}

PreTokenizer::Step PreTokenizer::read_step(const Json& given) {
  const std::string type = given.at("type");
  if (type == "Metaspace") return read_metaspace(given);
  Step step;
  if (type == "ByteLevel") {
    if (given.value("add_prefix_space", true)) {
      step.space = " ";
      // Runs that are in progress had their completions encoded with this space.
      step.spaced_places = {PiecePlace::first, PiecePlace::later, PiecePlace::continued};
    }
    if (given.value("use_regex", true)) step.pattern.emplace(gpt2_words);
  } else if (type == "Digits") {
    step.pattern.emplace(given.value("individual_digits", false) ? R"(\p{N})" : R"(\p{N}+)");
  } else if (type == "Split") {
    const std::map<std::string, Behavior> behaviors{
        {"Isolated", Behavior::isolated},
        {"Removed", Behavior::removed},
        {"MergedWithPrevious", Behavior::merged_with_previous},
        {"MergedWithNext", Behavior::merged_with_next}};
    const std::string behavior = given.at("behavior");
    if (!behaviors.contains(behavior)) refuse_part("Split behavior", behavior);
    step.behavior = behaviors.at(behavior);
    step.pattern = pattern_of(given);
    step.is_inverted = given.value("invert", false);
  } else {
    refuse_part("pre-tokenizer", type);
  }
  return step;
}

PreTokenizer::Step PreTokenizer::read_metaspace(const Json& given) {
  Step step;
  step.space = given.at("replacement");
  // Older files have only the flag.
  const std::string scheme =
      given.value("prepend_scheme", given.value("add_prefix_space", true) ? "always" : "never");
  if (scheme == "always") {
    step.spaced_places = {PiecePlace::first, PiecePlace::later};
  } else if (scheme == "first") {
    step.spaced_places = {PiecePlace::first};
  } else if (scheme != "never") {
    refuse_part("prepend_scheme", scheme);
  }
  if (given.value("split", true)) step.pattern.emplace(escaped_for_pattern(step.space));
  step.behavior = Behavior::merged_with_next;
  return step;
}

std::string PreTokenizer::Step::with_spaces(std::string_view text, PiecePlace place) const {
  const bool is_due = std::ranges::count(spaced_places, place) > 0;
  std::string result = is_due && !text.starts_with(' ') && !text.starts_with(space) ? space : "";
  for (const char byte : text) byte == ' ' ? result += space : result += byte;
  return result;
}

void PreTokenizer::split_from(std::size_t level, std::string_view text, PiecePlace place,
                              const WordSink& on_word) const {
  if (text.empty()) return;
  if (level == steps_.size()) {
    on_word(text);
    return;
  }
  const Step& step = steps_[level];
  const std::string spaced = step.space.empty() ? "" : step.with_spaces(text, place);
  if (!spaced.empty()) text = spaced;

  // The open word reaches from `start` to `done`, and the next segment may still join it.
  std::size_t start = 0;
  std::size_t done = 0;
  bool was_delimiter = false;
  const auto close_word = [&] {
    split_from(level + 1, text.substr(start, done - start), start == 0 ? place : PiecePlace::later,
               on_word);
    start = done;
  };
  const auto add_segment = [&](std::size_t end, bool is_delimiter) {
    if (end == done) return;
    const Behavior joining =
        is_delimiter ? Behavior::merged_with_previous : Behavior::merged_with_next;
    if (is_delimiter == was_delimiter || step.behavior != joining) close_word();
    done = end;
    was_delimiter = is_delimiter;
    if (is_delimiter && step.behavior == Behavior::removed) start = end;
  };
  while (const auto match = step.pattern ? step.pattern->find(text, done) : std::nullopt) {
    const auto first = static_cast<std::size_t>(match->data() - text.data());
    add_segment(first, step.is_inverted);
    add_segment(first + match->size(), !step.is_inverted);
  }
  add_segment(text.size(), step.is_inverted);
  close_word();
}

}  // namespace waypost::trainer
