// Cuts text into words: the `pre_tokenizer` part of a `tokenizer.json`. To support another
// pre-tokenizer, add a branch to `read_step`.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "trainer/text/tokenizer_parts.hpp"

namespace waypost::trainer {

class PreTokenizer {
 public:
  using WordSink = std::function<void(std::string_view)>;

  /// Reads its part of the whole file. Throws `invalid` for a step that is not supported.
  explicit PreTokenizer(const Json& file);

  /// Whether the vocabulary is one of bytes. Otherwise it is one of characters.
  [[nodiscard]] bool is_byte_level() const { return is_byte_level_; }
  /// Calls `on_word` with each word, none of which is empty. With no steps, the text is one word.
  void split(std::string_view text, PiecePlace place, const WordSink& on_word) const {
    split_from(0, text, place, on_word);
  }

 private:
  /// What becomes of a delimiter, under the library's names.
  enum class Behavior : std::uint8_t { isolated, removed, merged_with_previous, merged_with_next };

  /// One step, which may rewrite the text's spaces, and then cuts it at its delimiters.
  struct Step {
    /// Returns the text with its spaces replaced, and one in front if that is due.
    [[nodiscard]] std::string with_spaces(std::string_view text, PiecePlace place) const;

    /// What stands for a space. If this is empty, the text is not rewritten.
    std::string space;
    /// The pieces that must begin with a space.
    std::vector<PiecePlace> spaced_places;
    /// Its matches are the delimiters or, if it `is_inverted`, what lies between them is.
    std::optional<Pattern> pattern;
    bool is_inverted = false;
    Behavior behavior = Behavior::isolated;
  };

  static Step read_step(const Json& given);
  static Step read_metaspace(const Json& given);
  void split_from(std::size_t level, std::string_view text, PiecePlace place,
                  const WordSink& on_word) const;

  std::vector<Step> steps_;
  bool is_byte_level_ = false;
};

}  // namespace waypost::trainer
