// Shows a run's messages to its user, on stderr or through `Options::on_message`. The Python
// package sends its own warnings through this class too.
#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <waypost/options.hpp>

#include "store/index/store.hpp"

namespace waypost::agent {

/// It takes no lock, so any thread may call it, and so may a forked child. Copies share their
/// memory of what has been shown. Lines are written straight to the descriptor, so a run does not
/// capture them as its output.
class WAYPOST_API UserNotifier {
 public:
  explicit UserNotifier(const Options& options);

  /// Shows a line, unless the run is quiet.
  void inform(std::string_view line) const noexcept;
  /// Shows a line, even if the run is quiet.
  void warn(std::string_view line) const noexcept;
  /// Shows a line unless it was shown before, for a mistake that a loop repeats at every step. At
  /// most `lines_max` different lines are shown for one topic, and about 500 in all.
  void warn_once(std::string_view topic, std::string_view line, int lines_max = 20) const noexcept;
  /// Shows the commands that resume the experiment and that repeat it, unless the run is quiet.
  void advise_after_failure(const std::string& key, const store::Store& store) const;

 private:
  /// One slot for each line that `warn_once` has shown, with the topic's hash in the upper half and
  /// the line's in the lower. A free slot is 0.
  using ShownLines = std::array<std::atomic<std::uint64_t>, 512>;

  bool quiet_;
  std::function<void(std::string_view)> on_message_;
  std::shared_ptr<ShownLines> shown_ = std::make_shared<ShownLines>();
};

}  // namespace waypost::agent
