#include "tools/ui/auth.hpp"

#include <openssl/crypto.h>

#include "store/base/text.hpp"

namespace waypost::ui {
namespace {

/// Returns whether a `Host` header names loopback. Any other name may be a stranger's that resolves
/// to 127.0.0.1 (DNS rebinding). Any port is accepted, since `ssh -L` may forward from another.
bool names_loopback(std::string_view host) {
  const std::size_t colon = host.rfind(':');
  if (colon != std::string_view::npos && store::parse_number<std::uint16_t>(host.substr(colon + 1)))
    host = host.substr(0, colon);
  return host == "127.0.0.1" || host == "[::1]" || store::lower_case(host) == "localhost";
}

/// Compares in constant time, so that timing does not reveal the token.
bool is_same_secret(const std::string& given, const std::string& secret) {
  return given.size() == secret.size() &&
         CRYPTO_memcmp(given.data(), secret.data(), secret.size()) == 0;
}

}  // namespace

std::optional<Response> check_access(const Request& request, const std::string& token,
                                     Access access) {
  const std::string host = request.header("host");
  if (!names_loopback(host))
    return Response{
        .status = 403,
        .body = "Use 127.0.0.1 or localhost as the host, through `ssh -L` if need be.\n"};
  if (request.headers.contains("origin") && request.header("origin") != "http://" + host)
    return Response{.status = 403, .body = "Other sites may not use the viewer.\n"};
  if (!is_same_secret(request.parameter("token").value_or(""), token) &&
      !is_same_secret(request.header("authorization"), "Bearer " + token)) {
    return Response{
        .status = 403,
        .body =
            "Open the address that `waypost ui` printed. Its token is new each time it starts.\n"};
  }
  const bool is_edit = request.path() == edit_route;
  if (is_edit && access != Access::edit) {
    return Response{.status = 403,
                    .body = "This viewer only reads; start it with `waypost ui --edit`.\n"};
  }
  if (const std::string method = is_edit ? "POST" : "GET"; request.method != method)
    return Response{
        .status = 405, .body = concat("Use ", method, ".\n"), .headers = {{"Allow", method}}};
  return std::nullopt;
}

}  // namespace waypost::ui
