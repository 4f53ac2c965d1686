// A plain request and response. They pass between server.hpp, which speaks HTTP, and viewer.hpp,
// which answers, so that only server.cpp includes Boost.Beast.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "store/base/files.hpp"

namespace waypost::ui {

struct Request {
  /// Returns the decoded value of a parameter in the URL's query, or nothing if it has none.
  [[nodiscard]] std::optional<std::string> parameter(std::string_view name) const;
  [[nodiscard]] std::string path() const { return target.substr(0, target.find('?')); }
  /// Returns a header by its name in lower case, or an empty string if it is absent.
  [[nodiscard]] std::string header(const std::string& name) const;

  std::string method;
  std::string target;
  /// The names are in lower case. A header that came several times has its values joined.
  std::map<std::string, std::string> headers;
};

struct Response {
  unsigned status = 200;
  std::string type = "text/plain; charset=utf-8";
  std::string body{};
  /// If this is set, the file is streamed in place of the body.
  Path file{};
  std::map<std::string, std::string> headers{};
};

}  // namespace waypost::ui
