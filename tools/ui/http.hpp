#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/files.hpp"

namespace waypost::ui {

struct Request {
  /// Of the address's query, decoded. Empty if it has none of that name.
  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const;
  [[nodiscard]] std::string path() const { return target.substr(0, target.find('?')); }
  /// By its name in lower case. Empty if it is absent.
  [[nodiscard]] std::string header(const std::string& name) const;

  std::string method;
  std::string target;
  /// One that came several times has its values joined.
  std::map<std::string, std::string> headers;
};

struct Response {
  unsigned status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body{};
  /// Sent in place of the body, piece by piece.
  store::Path file{};
  std::map<std::string, std::string> headers{};
};

/// With all but letters, digits and `-._~` as `%XX`.
std::string percent_encoded(std::string_view text);

}  // namespace waypost::ui
