#pragma once

#include <chrono>
#include <string>

#include "uploader/plan/report.hpp"

namespace waypost::cli {

/// An upload's progress on stderr, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar();

  /// Adds to the work that is known, and to that which is done.
  void update(const uploader::UploadCounts& found, const uploader::UploadCounts& done);
  void erase() const;

 private:
  void draw(const std::string& text) const;

  bool is_terminal_;
  uploader::UploadCounts total_;
  uploader::UploadCounts done_;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace waypost::cli
