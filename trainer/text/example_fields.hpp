// Picks the prompt and the completion out of one JSON record of fine-tuning data. Text that the
// model would silently never see is refused. The usual names of fields are in the lists at the top
// of example_fields.cpp, and a change to them needs a new `newest_data_version`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "store/base/json.hpp"

namespace waypost::trainer {

/// The settings that say which fields of a record make its example.
struct FieldNames {
  /// The prompt's field. It is empty for records that are one text.
  std::string prompt = "prompt";
  std::string completion = "completion";
  /// Fields whose text is appended to the prompt.
  std::vector<std::string> inputs{};
  /// Fields that the user has chosen to leave out, which are removed before a record is read.
  std::vector<std::string> ignored{};
};

/// The model is given the prompt, and learns to predict the completion.
struct ExampleText {
  std::string prompt;
  std::string completion;
};

/// What happens to a field that no setting names. Version 1 of the data rules ignored it.
enum class OtherFields : std::uint8_t { ignored, used_or_refused };

/// Parses one record. Throws `invalid` unless it is a JSON object.
Json parse_record(std::string_view json, const FieldNames& names);

/// Python writes a table's missing value as a bare NaN, which `parse_record` reads as text. This
/// makes it null. `json` is the text that the record was parsed from.
void clear_missing_values(Json& record, std::string_view json);

/// Returns the record's example, and removes the fields that went into it. With `used_or_refused`,
/// a field that no setting names joins the prompt if it has a usual name for a part of one. It
/// stays in the record if it has no text, has a usual name for metadata, or repeats the example.
/// Throws `invalid` for any other.
///
/// `start` is the text of the token that the caller puts before an example which lacks it, or is
/// empty. It is removed from the start of any part that does not begin the example.
ExampleText take_text_fields(Json& record, const FieldNames& names, OtherFields others,
                             std::string_view start);

}  // namespace waypost::trainer
