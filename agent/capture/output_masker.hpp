#pragma once

#include <string>
#include <string_view>

#include "store/secrets/redactor.hpp"

namespace waypost::agent {

/// Masks one stream, also where a secret is split over writes. Text is given up at once, unless it
/// ends where a secret may have begun.
class WAYPOST_API OutputMasker {
 public:
  /// Returns what may be stored now.
  std::string write(std::string_view text, const store::Redactor& redactor);
  /// Returns the rest.
  std::string finish(const store::Redactor& redactor);

 private:
  /// The last line, or all from the start of a private key.
  std::string recent_;
  /// How much of that has been given up.
  std::size_t given_ = 0;
};

}  // namespace waypost::agent
