// Recognizes pictures by their content, for the viewer's downloads and the exported report.
#pragma once

#include <string_view>

namespace waypost::ui {

/// Returns the media type that a file's first bytes show, or an empty string if it is no picture.
inline std::string_view picture_type_of(std::string_view start) {
  if (start.starts_with("\x89PNG")) return "image/png";
  if (start.starts_with("\xFF\xD8\xFF")) return "image/jpeg";
  if (start.starts_with("GIF8")) return "image/gif";
  if (start.starts_with("RIFF") && start.find("WEBP") == 8) return "image/webp";
  if (start.starts_with("BM")) return "image/bmp";
  return start.substr(0, 1024).find("<svg") != std::string_view::npos ? "image/svg+xml" : "";
}

}  // namespace waypost::ui
