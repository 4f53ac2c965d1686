#include "trainer/text/added_tokens.hpp"

#include <algorithm>

#include "trainer/text/bpe_model.hpp"

namespace waypost::trainer {

void AddedTokens::add(const std::string& text, const Json& entry) {
  by_text_[text] = {token_from(entry.at("id")), entry.value("lstrip", false),
                    entry.value("rstrip", false), entry.value("single_word", false)};
  lengths_.insert(text.size());
  first_bytes_.set(static_cast<unsigned char>(text.front()));
}

std::string_view AddedTokens::longest_at(std::string_view text) const {
  if (!first_bytes_[static_cast<unsigned char>(text.front())]) return {};
  for (const std::size_t length : lengths_) {
    if (by_text_.contains(text.substr(0, length))) return text.substr(0, length);
  }
  return {};
}

void AddedTokens::split(std::string_view text, PiecePlace place,
                        const std::function<void(Token)>& on_token,
                        const std::function<void(std::string_view, PiecePlace)>& on_piece) const {
  const auto is_before = [&](const Pattern& kind, std::size_t at) {
    const std::size_t start = at == 0 ? 0 : store::start_of_character(text, at - 1);
    return kind.find(text.substr(start, at - start)).has_value();
  };
  std::size_t done = 0;
  const auto pass_piece = [&](std::size_t end) {
    if (done < end) on_piece(text.substr(done, end - done), done == 0 ? place : PiecePlace::later);
  };
  // As in the library, the search goes on inside the whitespace that `rstrip` has taken.
  for (std::size_t at = 0; at < text.size();) {
    const std::string_view found = longest_at(text.substr(at));
    std::size_t first = at;
    at += std::max<std::size_t>(found.size(), 1);
    if (found.empty()) continue;
    const Added& added = by_text_.find(found)->second;
    if (added.is_single_word && (is_before(word_, first) || word_.find(text.substr(at)))) continue;
    while (added.strips_left && first > done && is_before(spaces_, first))
      first = store::start_of_character(text, first - 1);
    pass_piece(first);
    on_token(added.token);
    done = at + (added.strips_right ? spaces_.find(text.substr(at)).value_or("").size() : 0);
  }
  pass_piece(text.size());
}

}  // namespace waypost::trainer
