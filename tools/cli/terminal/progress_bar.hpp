// Draws an upload's progress as one line on stderr, at most ten times a second. It draws nothing
// unless stderr is a terminal.
#pragma once

#include <chrono>
#include <string>

#include "uploader/plan/report.hpp"

namespace waypost::cli {

class ProgressBar {
 public:
  ProgressBar();

  /// Adds to the work that is known, and to that which is done.
  void update(const uploader::UploadCounts& found, const uploader::UploadCounts& done);
  /// Clears the line. Call it before printing anything else.
  void erase() const;

 private:
  void draw(const std::string& text) const;

  bool is_terminal_;
  uploader::UploadCounts total_;
  uploader::UploadCounts done_;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace waypost::cli
