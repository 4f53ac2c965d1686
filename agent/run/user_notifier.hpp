#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <waypost/options.hpp>

#include "store/read/store.hpp"

namespace waypost::agent {

/// What a run tells its user. Copies share their memory of what was said.
class UserNotifier {
 public:
  explicit UserNotifier(const Options& options);

  /// Left out when the run is quiet.
  void note(std::string_view line) const noexcept;
  void warn(std::string_view line) const noexcept;
  /// For a mistake that a loop repeats at every step. After 20 different ones of a topic, it falls
  /// silent on that topic.
  void warn_once(std::string_view topic, const std::string& line) const noexcept;
  /// Says how to resume the experiment, and how to repeat it.
  void advise_after_failure(const std::string& key, const store::Store& store) const;

 private:
  struct Said;

  bool quiet_;
  std::function<void(std::string_view)> on_message_;
  std::shared_ptr<Said> said_;
};

}  // namespace waypost::agent
