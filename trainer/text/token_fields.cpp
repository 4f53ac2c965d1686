#include "trainer/text/token_fields.hpp"

#include <algorithm>
#include <array>

#include "trainer/base/messages.hpp"

namespace waypost::trainer {
namespace {

using Numbers = std::vector<std::int64_t>;

constexpr std::int64_t masked_label = -100;
/// In these fields, which TRL and others write, 1 marks a token that the loss counts.
constexpr std::array loss_masks{"completion_mask", "assistant_masks", "assistant_mask",
                                "loss_mask"};

/// Removes the field, and returns nothing if it is absent or null.
std::optional<Numbers> take_numbers(Json& record, const char* name) {
  const Json list = std::move(record[name]);
  record.erase(name);
  if (list.is_null()) return std::nullopt;
  const auto is_whole = [](const Json& one) { return one.is_number_integer() || one.is_boolean(); };
  require(list.is_array() && std::ranges::all_of(list, is_whole), "'", name,
          "' is not a list of whole numbers; write one example a line");
  Numbers numbers;
  for (const Json& one : list)
    numbers.push_back(one.is_boolean() ? std::int64_t{one.get<bool>()} : one.get<std::int64_t>());
  return numbers;
}

std::optional<Numbers> take_one_per_token(Json& record, const char* name, std::size_t tokens) {
  std::optional<Numbers> numbers = take_numbers(record, name);
  require(!numbers || numbers->size() == tokens, "'", name, "' has ", numbers ? numbers->size() : 0,
          " numbers and 'input_ids' has ", tokens, "; give it one for each token");
  return numbers;
}

/// A mask that is absent is all ones.
Numbers take_mask(Json& record, const char* name, std::size_t tokens) {
  Numbers mask = take_one_per_token(record, name, tokens).value_or(Numbers(tokens, 1));
  require(std::ranges::all_of(mask, [](std::int64_t one) { return one == 0 || one == 1; }), "'",
          name, "' has a number other than 0 and 1; write one example a line, with such a mask");
  return mask;
}

/// Tokens would attend across the examples of a record that another program has packed.
void require_one_example(Json& record, const Numbers& attended) {
  const auto lengths = take_numbers(record, "seq_lengths");
  const auto positions = take_one_per_token(record, "position_ids", attended.size());
  bool is_one = !lengths || lengths->size() <= 1;
  for (std::size_t at = 1; positions && at < attended.size(); ++at)
    is_one &= attended[at - 1] + attended[at] < 2 || (*positions)[at] == (*positions)[at - 1] + 1;
  require(is_one, "the record packs several examples; write one a line, and set data.pack=true");
}

}  // namespace

TokenExample take_token_fields(Json& record, std::size_t vocabulary_size) {
  const Numbers ids = take_numbers(record, "input_ids").value_or(Numbers());
  const Numbers attended = take_mask(record, "attention_mask", ids.size());
  require_one_example(record, attended);
  Numbers labels = take_one_per_token(record, "labels", ids.size()).value_or(ids);
  for (const char* const name : loss_masks) {
    std::ranges::transform(
        labels, take_mask(record, name, ids.size()), labels.begin(),
        [](std::int64_t label, std::int64_t counts) { return counts == 1 ? label : masked_label; });
  }
  TokenExample example;
  for (std::size_t at = 0; at < ids.size(); ++at) {
    if (attended[at] == 0) continue;
    require(example.tokens.empty() || attended[at - 1] == 1,
            "'attention_mask' has a 0 between two tokens; pad only at the ends");
    require(ids[at] >= 0 && std::cmp_less(ids[at], vocabulary_size), "the token ", ids[at],
            " is not among the model's ", vocabulary_size, "; use this model's tokenizer");
    require(labels[at] == ids[at] || labels[at] == masked_label, "label ", at, " is ", labels[at],
            " and its token is ", ids[at], "; each label must be its token or -100, not shifted");
    example.append({static_cast<Token>(ids[at])}, labels[at] != masked_label);
  }
  return example;
}

}  // namespace waypost::trainer
