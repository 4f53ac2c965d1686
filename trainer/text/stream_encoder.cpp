#include "trainer/text/stream_encoder.hpp"

#include "store/base/limits.hpp"

namespace waypost::trainer {
namespace {

/// A cut is tested by encoding this much text on each side of it.
constexpr std::size_t margin_bytes = store::kibibyte;
constexpr std::size_t pending_bytes_max = 16 * store::mebibyte;
constexpr int tries_max = 50;

}  // namespace

Tokens StreamEncoder::add(std::string_view text) {
  pending_ += text;
  if (pending_.size() <= 2 * margin_bytes) return {};
  const std::size_t last = pending_.size() - margin_bytes - 1;
  const std::size_t first = std::max(margin_bytes, last - std::min(last, text.size()));
  // Only the ends of a run of whitespace are tried: inside any long run, such as one of digits, the
  // words depend on where it began.
  int tries = 0;
  for (std::size_t at = last; at > first && tries < tries_max; --at) {
    if (is_whitespace(pending_[at - 1]) == is_whitespace(pending_[at])) continue;
    if (is_safe_cut(at)) return take(at);
    ++tries;
  }
  return pending_.size() > pending_bytes_max ? take(store::start_of_character(pending_, last))
                                             : Tokens();
}

Tokens StreamEncoder::take(std::size_t bytes) {
  Tokens tokens = tokenizer_->encode(std::string_view(pending_).substr(0, bytes));
  pending_.erase(0, bytes);
  return tokens;
}

bool StreamEncoder::is_safe_cut(std::size_t at) const {
  const auto encode = [this](std::size_t first, std::size_t end) {
    return tokenizer_->encode(std::string_view(pending_).substr(first, end - first));
  };
  const std::size_t first = store::start_of_character(pending_, at - margin_bytes);
  const std::size_t end = store::start_of_character(pending_, at + margin_bytes);
  Tokens apart = encode(first, at);
  for (const Token token : encode(at, end)) apart.push_back(token);
  return apart == encode(first, end);
}

}  // namespace waypost::trainer
