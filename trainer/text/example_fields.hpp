// Picks the prompt and the completion out of one JSON record of fine-tuning data. Text that the
// model would silently never see is refused. The usual names of fields are in the lists at the top
// of example_fields.cpp, and a change to them needs a new `newest_data_version`.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::trainer {

/// The settings that say which fields of a record make its example.
struct FieldNames {
  /// The prompt's field. It is empty for records that are one text.
  std::string prompt = "prompt";
  std::string completion = "completion";
  /// Fields whose text is appended to the prompt.
  std::vector<std::string> inputs{};
  /// Fields that the user has chosen to leave out.
  std::vector<std::string> ignored{};
};

/// The model is given the prompt, and learns to predict the completion.
struct ExampleText {
  std::string prompt;
  std::string completion;
};

/// What happens to a field that no setting names. Version 1 of the data rules ignored it.
enum class OtherFields : std::uint8_t { ignored, used_or_refused };

/// Reads one record's JSON. With `used_or_refused`, a field that no setting names joins the prompt
/// if it has a usual name for a part of one, and is passed over if it has no text, has a usual name
/// for metadata, or repeats the example. Throws `invalid` for any other.
ExampleText read_example(std::string_view json, const FieldNames& names, OtherFields others);

}  // namespace waypost::trainer
