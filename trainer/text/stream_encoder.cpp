#include "trainer/text/stream_encoder.hpp"

#include <utility>

#include "store/base/limits.hpp"

namespace waypost::trainer {
namespace {

/// A cut is tested by encoding this much text on each side of it.
constexpr std::size_t margin_bytes = store::kibibyte;
constexpr std::size_t pending_bytes_max = 16 * store::mebibyte;
/// A search tests this many places at most, and so much new text comes between two searches.
constexpr std::size_t tries_max = 128;
constexpr std::size_t search_every_bytes = 128 * store::kibibyte;
constexpr Token end_of_run = -1;

}  // namespace

Tokens StreamEncoder::add(std::string_view text) {
  pending_ += text;
  if (pending_.size() < searched_bytes_ + search_every_bytes) return {};
  searched_bytes_ = pending_.size();
  const std::size_t last = store::start_of_character(pending_, pending_.size() - margin_bytes - 1);
  // The steps between the places grow, so that they get out of a long word, and do not all fall on
  // one letter of a word that is repeated.
  std::size_t at = last;
  for (std::size_t tries = 1; tries <= tries_max; ++tries) {
    if (is_safe_cut(at)) return take(at);
    at = store::start_of_character(pending_, at - tries);
  }
  return pending_.size() > pending_bytes_max ? take(last) : Tokens();
}

Tokens StreamEncoder::take(std::size_t bytes) {
  Tokens tokens = tokenizer_->encode(std::string_view(pending_).substr(0, bytes),
                                     std::exchange(place_, PiecePlace::continued));
  pending_.erase(0, bytes);
  searched_bytes_ = pending_.size();
  return tokens;
}

bool StreamEncoder::is_safe_cut(std::size_t at) const {
  const auto part = [this](std::size_t first, std::size_t end) {
    first = store::start_of_character(pending_, first);
    return std::string_view(pending_).substr(first,
                                             store::start_of_character(pending_, end) - first);
  };
  if (one_run_.find(part(at - (margin_bytes / 2), at)) ||
      one_run_.find(part(at, at + (margin_bytes / 2))))
    return false;
  // Equal tokens alone would not do: in a long word, they may depend on where it began.
  const auto add_runs = [this](std::string_view text, Tokens& tokens) {
    tokenizer_->encode(text, PiecePlace::continued, [&](std::span<const Token> run) {
      tokens.insert(tokens.end(), run.begin(), run.end());
      tokens.push_back(end_of_run);
    });
  };
  Tokens apart;
  Tokens whole;
  add_runs(part(at - margin_bytes, at), apart);
  add_runs(part(at, at + margin_bytes), apart);
  add_runs(part(at - margin_bytes, at + margin_bytes), whole);
  return apart == whole;
}

}  // namespace waypost::trainer
