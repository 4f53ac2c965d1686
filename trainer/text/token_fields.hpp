// Reads a JSON record whose example is already tokens, as `waypost prepare` and `datasets` write
// it. example_fields.hpp reads the records that hold text.
#pragma once

#include <cstdint>

#include "store/base/json.hpp"
#include "trainer/text/tokens.hpp"

namespace waypost::trainer {

/// Returns the record's `input_ids`, without the padding that its `attention_mask` marks. A token
/// is learned unless `labels` or one of the usual masks says otherwise. As in Transformers, a label
/// stands at its own token's place. The fields that are read are removed from the record. Throws
/// `invalid` for fields that do not fit each other or the vocabulary.
TokenExample take_token_fields(Json& record, std::size_t vocabulary_size);

}  // namespace waypost::trainer
