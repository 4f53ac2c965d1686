// Masks secrets in console output, which arrives in arbitrary pieces. `store::Redactor` needs to
// see a secret whole, so this class keeps enough context between writes. Output passes
// terminal_filter.hpp first, if it was meant for a terminal, and goes from here to the writer.
#pragma once

#include <string>
#include <string_view>

#include "store/secrets/redactor.hpp"

namespace waypost::agent {

/// Masks one stream. Text is released at once, so that a kill loses none, unless its last line is
/// unfinished and may end in part of a secret. Only one thread may use the object at a time.
class WAYPOST_API OutputMasker {
 public:
  /// Adds `text` to the stream, and returns the masked text that is now safe to store.
  std::string write(std::string_view text, const store::Redactor& redactor);
  /// Returns the masked text that was still held back, and resets the stream.
  std::string finish(const store::Redactor& redactor);

 private:
  /// The unmasked context: the last line, or everything since the start of an unfinished private
  /// key.
  std::string recent_;
  /// How many bytes of `recent_` have been returned already. Masking keeps a text's length, so this
  /// is also an offset into the masked text.
  std::size_t released_ = 0;
};

}  // namespace waypost::agent
