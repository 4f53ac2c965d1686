#pragma once

#include <chrono>
#include <string>

#include "uploader/report.hpp"

namespace waypost::cli {

/// An upload's progress on stderr, if that is a terminal.
class ProgressBar {
 public:
  ProgressBar();

  void begin(std::string label);
  void update(const uploader::Amount& acknowledged, const uploader::Amount& total);
  void erase() const;

 private:
  void draw(const std::string& text) const;

  bool is_terminal_;
  std::string label_;
  std::chrono::steady_clock::time_point next_drawing_;
};

}  // namespace waypost::cli
