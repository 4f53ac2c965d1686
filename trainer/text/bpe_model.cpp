#include "trainer/text/bpe_model.hpp"

#include <map>
#include <queue>
#include <tuple>

#include <waypost/error.hpp>

#include "store/base/text.hpp"

namespace waypost::trainer {
namespace {

constexpr Token merged_away = -1;
constexpr std::size_t cached_words_max = 200'000;
constexpr std::size_t cached_word_bytes_max = 64;

/// A byte-level vocabulary spells a printable byte of Latin-1 as itself, and the other bytes, in
/// their order, as the characters from U+0100 on.
std::map<std::string, char, std::less<>> bytes_by_character() {
  std::map<std::string, char, std::less<>> bytes;
  unsigned next_stand_in = 0x100;
  for (unsigned byte = 0; byte < 0x100; ++byte) {
    const bool is_printable = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    bytes[store::encode_utf8(is_printable ? byte : next_stand_in++)] = static_cast<char>(byte);
  }
  return bytes;
}

/// Returns the bytes of a byte-level vocabulary's entry, or empty text if the entry is written
/// otherwise, as an added token may be.
std::string bytes_of(std::string_view entry) {
  static const auto table = bytes_by_character();
  std::string bytes;
  bool is_bytes = true;
  for_each_character(entry, [&](std::string_view character) {
    const auto found = table.find(character);
    is_bytes = is_bytes && found != table.end();
    if (is_bytes) bytes += found->second;
  });
  return is_bytes ? bytes : "";
}

std::uint64_t pair_of(Token left, Token right) {
  return (std::uint64_t{static_cast<std::uint32_t>(left)} << 32U) |
         static_cast<std::uint32_t>(right);
}

}  // namespace

Token token_from(const Json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= (1U << 24U))
    throw Error(ErrorKind::invalid,
                concat(store::in_quotes(store::dump(id)), " is not a token id"));
  return id;
}

BpeModel::BpeModel(const Json& model, bool is_byte_level)
    : is_byte_level_(is_byte_level), takes_whole_words_(model.value("ignore_merges", false)) {
  const Json& vocabulary = model.at("vocab");
  for (const auto& [entry, id] : vocabulary.get_ref<const Json::object_t&>())
    tokens_[is_byte_level ? bytes_of(entry) : entry] = token_from(id);
  tokens_.erase("");
  const auto unknown = store::optional_field<std::string>(model, "unk_token");
  if (unknown && vocabulary.contains(*unknown)) unknown_ = token_from(vocabulary.at(*unknown));
  read_merges(model.at("merges"), vocabulary);
}

void BpeModel::read_merges(const Json& merges, const Json& vocabulary) {
  std::int32_t rank = 0;
  for (const Json& merge : merges) {
    // Older files join the two with a space.
    const std::string joined = merge.is_string() ? merge.get<std::string>() : "";
    const std::size_t space = joined.find(' ');
    const auto [left, right] = merge.is_string()
                                   ? std::pair(joined.substr(0, space), joined.substr(space + 1))
                                   : merge.get<std::pair<std::string, std::string>>();
    const auto id_of = [&](const std::string& entry) {
      const auto found = vocabulary.find(entry);
      if (found != vocabulary.end()) return token_from(*found);
      throw Error(ErrorKind::invalid, concat("merge ", rank + 1, " needs the token ",
                                             store::in_quotes(entry), ", which is missing"));
    };
    merges_[pair_of(id_of(left), id_of(right))] = {rank, id_of(left + right)};
    ++rank;
  }
}

std::vector<std::string> BpeModel::bytes_by_token() const {
  std::vector<std::string> all;
  for (const auto& [bytes, token] : tokens_) {
    const auto index = static_cast<std::size_t>(token);
    if (index >= all.size()) all.resize(index + 1);
    all[index] = bytes;
  }
  return all;
}

void BpeModel::encode(std::string_view word, Tokens& tokens) const {
  const std::string key(word);
  if (const auto known = word_cache_.find(key); known != word_cache_.end()) {
    tokens.insert(tokens.end(), known->second.begin(), known->second.end());
    return;
  }
  const auto whole = takes_whole_words_ ? tokens_.find(key) : tokens_.end();
  const Tokens made = whole != tokens_.end() ? Tokens{whole->second} : merged(first_symbols(word));
  tokens.insert(tokens.end(), made.begin(), made.end());
  if (word_cache_.size() == cached_words_max) word_cache_.clear();
  if (word.size() <= cached_word_bytes_max) word_cache_.emplace(key, made);
}

Tokens BpeModel::first_symbols(std::string_view word) const {
  Tokens symbols;
  const auto add = [&](std::string_view symbol) {
    const auto found = tokens_.find(std::string(symbol));
    if (found != tokens_.end() || unknown_) {
      symbols.push_back(found != tokens_.end() ? found->second : *unknown_);
    } else if (!is_byte_level_) {
      throw Error(ErrorKind::invalid,
                  concat("the model was trained on a text without the character ",
                         store::in_quotes(symbol), "; leave it out"));
    }  // A byte that the vocabulary lacks is left out, as Hugging Face's tokenizers do.
  };
  if (is_byte_level_) {
    for (std::size_t at = 0; at < word.size(); ++at) add(word.substr(at, 1));
  } else {
    for_each_character(word, add);
  }
  return symbols;
}

/// The pair of the lowest rank goes first, and of equal ones the leftmost. A queue over a linked
/// list keeps a very long word from taking quadratic time.
Tokens BpeModel::merged(Tokens symbols) const {
  const std::size_t end = symbols.size();
  std::vector<std::size_t> next(end);
  std::vector<std::size_t> previous(end);
  const auto merge_at = [&](std::size_t at) -> const Merge* {
    if (at >= end || next[at] >= end) return nullptr;
    const auto found = merges_.find(pair_of(symbols[at], symbols[next[at]]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  using Candidate = std::pair<std::int32_t, std::size_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](std::size_t at) {
    if (const Merge* const merge = merge_at(at)) candidates.emplace(merge->rank, at);
  };
  for (std::size_t at = 0; at < end; ++at) {
    next[at] = at + 1;
    previous[at] = at == 0 ? end : at - 1;
    consider(at);
  }
  while (!candidates.empty()) {
    const auto [rank, at] = candidates.top();
    candidates.pop();
    const Merge* const merge = merge_at(at);
    if (merge == nullptr || merge->rank != rank) continue;
    symbols[at] = merge->result;
    symbols[next[at]] = merged_away;
    next[at] = next[next[at]];
    if (next[at] < end) previous[next[at]] = at;
    consider(previous[at]);
    consider(at);
  }
  std::erase(symbols, merged_away);
  return symbols;
}

}  // namespace waypost::trainer
