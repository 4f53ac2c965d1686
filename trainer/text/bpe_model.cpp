#include "trainer/text/bpe_model.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <queue>
#include <utility>

#include <waypost/error.hpp>

#include "store/base/text.hpp"
#include "trainer/text/tokenizer_parts.hpp"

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

void require_plain_bpe(const Json& model) {
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "unnamed");
  if (type != "BPE") refuse_part("model", type);
  for (const char* const option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json value = model.value(option, Json());
    if (!value.is_null() && value != 0 && value != Json("")) refuse_part("option", option);
  }
}

}  // namespace

std::optional<char> fallback_byte_of(std::string_view entry) {
  if (entry.size() != 6 || !entry.starts_with("<0x") || !entry.ends_with('>')) return std::nullopt;
  unsigned byte = 0;
  const bool is_number = std::from_chars(&entry[3], &entry[5], byte, 16).ptr == &entry[5];
  return is_number ? std::optional(static_cast<char>(byte)) : std::nullopt;
}

Token token_from(const Json& id) {
  if (!id.is_number_unsigned() || id.get<std::uint64_t>() >= (1U << 24U))
    throw Error(ErrorKind::invalid,
                concat(store::in_quotes(store::dump(id)), " is not a token id"));
  return id;
}

BpeModel::BpeModel(const Json& model, bool is_byte_level)
    : is_byte_level_(is_byte_level),
      takes_whole_words_(model.value("ignore_merges", false)),
      fuses_unknown_(model.value("fuse_unk", false)) {
  require_plain_bpe(model);
  const bool falls_back = model.value("byte_fallback", false);
  if (falls_back && is_byte_level) refuse_part("option beside ByteLevel", "byte_fallback");
  const Json& vocabulary = model.at("vocab");
  for (const auto& [entry, id] : vocabulary.get_ref<const Json::object_t&>()) {
    tokens_[is_byte_level ? bytes_of(entry) : entry] = token_from(id);
    if (const std::optional<char> byte = falls_back ? fallback_byte_of(entry) : std::nullopt)
      fallbacks_.at(static_cast<unsigned char>(*byte)) = token_from(id);
  }
  tokens_.erase("");
  if (!is_byte_level) joined_neighbours_.emplace();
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
    if (joined_neighbours_) note_border(left, right);
  }
}

void BpeModel::note_border(const std::string& left, const std::string& right) {
  for (const std::string* const entry : {&left, &right}) {
    if (entry->empty() || fallback_byte_of(*entry) || (unknown_ && find(*entry) == unknown_)) {
      joined_neighbours_.reset();
      return;
    }
  }
  const auto last = find(left.substr(store::start_of_character(left, left.size() - 1)));
  const auto first = find(right.substr(0, store::first_character_bytes(right)));
  if (last && first) joined_neighbours_->insert(pair_of(*last, *first));
}

std::optional<Token> BpeModel::find(std::string_view entry) const {
  const auto found = tokens_.find(std::string(entry));
  return found == tokens_.end() ? std::nullopt : std::optional(found->second);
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

void BpeModel::encode(std::string_view word, const TokenSink& on_run) const {
  const auto give_merged = [&](std::string_view key, const auto& make_symbols) {
    if (key.size() > cached_word_bytes_max) {
      on_run(merged(make_symbols()));
      return;
    }
    if (word_cache_.size() == cached_words_max) word_cache_.clear();
    const auto [entry, is_new] = word_cache_.try_emplace(std::string(key));
    if (is_new) entry->second = merged(make_symbols());
    on_run(entry->second);
  };
  if (const std::optional<Token> whole = takes_whole_words_ ? find(word) : std::nullopt) {
    on_run({&*whole, 1});
    return;
  }
  if (is_byte_level_) {
    give_merged(word, [&] { return symbols_of_bytes(word); });
    return;
  }
  const Tokens symbols = symbols_of_characters(word);
  for (std::span<const Token> rest = symbols; !rest.empty();) {
    const std::span<const Token> run = rest.first(length_of_run(rest));
    give_merged({reinterpret_cast<const char*>(run.data()), run.size_bytes()},
                [&] { return Tokens(run.begin(), run.end()); });
    rest = rest.subspan(run.size());
  }
}

std::size_t BpeModel::length_of_run(std::span<const Token> symbols) const {
  if (!joined_neighbours_) return symbols.size();
  std::size_t length = 1;
  while (length < symbols.size() &&
         joined_neighbours_->contains(pair_of(symbols[length - 1], symbols[length])))
    ++length;
  return length;
}

Tokens BpeModel::symbols_of_bytes(std::string_view word) const {
  Tokens symbols;
  bool was_unknown = false;
  for (std::size_t at = 0; at < word.size(); ++at) {
    const std::optional<Token> known = find(word.substr(at, 1));
    if (known) {
      symbols.push_back(*known);
    } else if (unknown_ && !(was_unknown && fuses_unknown_)) {
      symbols.push_back(*unknown_);
    }  // Without a token for the unknown, the byte is left out, as it is in the library.
    was_unknown = !known;
  }
  return symbols;
}

Tokens BpeModel::symbols_of_characters(std::string_view word) const {
  const auto fallback = [this](char byte) {
    return fallbacks_.at(static_cast<unsigned char>(byte));
  };
  Tokens symbols;
  // As in the library, the token for an unknown character waits for the next known one, and so
  // comes after any bytes that follow it.
  std::optional<Token> waiting;
  const auto add_waiting = [&] {
    if (waiting) symbols.push_back(*std::exchange(waiting, std::nullopt));
  };
  for_each_character(word, [&](std::string_view character) {
    if (const std::optional<Token> known = find(character)) {
      add_waiting();
      symbols.push_back(*known);
    } else if (std::ranges::all_of(character,
                                   [&](char one) { return fallback(one).has_value(); })) {
      for (const char byte : character) symbols.push_back(fallback(byte).value_or(0));
    } else if (unknown_) {
      if (!fuses_unknown_) add_waiting();
      waiting = unknown_;
    } else {
      throw Error(ErrorKind::invalid,
                  concat("the model was trained on a text without the character ",
                         store::in_quotes(character), "; leave it out"));
    }
  });
  add_waiting();
  return symbols;
}

/// The pair of the lowest rank goes first, and of equal ones the leftmost. A queue over a linked
/// list keeps a very long word from taking quadratic time.
Tokens BpeModel::merged(Tokens symbols) const {
  const std::size_t end = symbols.size();
  if (end < 2) return symbols;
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
