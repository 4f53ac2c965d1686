#pragma once

#include <set>
#include <string>

#include "store/experiment.hpp"

namespace waypost::store {

/// Takes the names of hosts and users out of an experiment's events.
class Anonymizer {
 public:
  /// It looks for the names that the experiment has recorded, and this host's and user's.
  explicit Anonymizer(const Experiment& experiment);

  [[nodiscard]] AttemptStart without_names(AttemptStart start) const;
  /// Empties the fields that hold such names, and replaces the names in users' values and output.
  /// A file's name and bytes stay as they are.
  void clean(Event& event, std::string& data) const;
  [[nodiscard]] bool finds_name_in(const std::string& text) const { return cleaned(text) != text; }

 private:
  void learn(const std::string& name);
  [[nodiscard]] std::string cleaned(std::string text) const;
  void clean(Json& value) const;

  /// The longest first.
  std::set<std::pair<std::size_t, std::string>, std::greater<>> names_;
};

}  // namespace waypost::store
