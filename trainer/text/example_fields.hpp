#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace waypost::trainer {

/// The settings that say which fields of a record make its example.
struct FieldNames {
  /// Empty for records that are one text.
  std::string prompt = "prompt";
  std::string completion = "completion";
  /// These follow the prompt.
  std::vector<std::string> inputs{};
  std::vector<std::string> ignored{};
};

struct ExampleText {
  std::string prompt;
  std::string completion;
};

enum class OtherFields : std::uint8_t { ignored, used_or_refused };

/// Reads one record's JSON. With `used_or_refused`, a field that no setting names joins the prompt
/// if it has a usual name for a part of one, and is passed over if it has no text, has a usual name
/// for metadata, or repeats the example. Throws `invalid` for any other.
ExampleText read_example(std::string_view json, const FieldNames& names, OtherFields others);

}  // namespace waypost::trainer
