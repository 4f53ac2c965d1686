// What the readers of the parts of a `tokenizer.json` share. tokenizer.hpp shows how the parts work
// together.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "store/base/json.hpp"
#include "trainer/text/pattern.hpp"

namespace waypost::trainer {

/// Where a piece of text lies. SentencePiece's tokenizers put a space before some pieces.
enum class PiecePlace : std::uint8_t {
  /// The piece begins a text.
  first,
  /// An added token or a cut of a pre-tokenizer comes before it.
  later,
  /// It carries on from text that was encoded apart from it, so it gets no such space.
  continued,
};

/// Throws `invalid`, saying that the file has the `what` of this name, which is not supported.
[[noreturn]] void refuse_part(std::string_view what, std::string_view name);

/// Returns the steps of the file's part `name`. A `Sequence` has them under `list`, however it is
/// nested, and any other part is one step.
std::vector<Json> steps_of(const Json& file, const char* name, const char* list);

/// Compiles a step's `pattern`, which is a `String` or a `Regex`.
Pattern pattern_of(const Json& step);

}  // namespace waypost::trainer
