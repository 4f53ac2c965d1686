#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

enum class Section : std::uint8_t { run, parameter, other, environment, package, file, metric };
std::string_view name_of(Section section);

/// All that can be compared of an experiment or an attempt, by section and name.
using ComparableFields = std::map<std::pair<Section, std::string>, store::Json>;

ComparableFields facts_of(store::Experiment& experiment);
/// What that attempt recorded, with the parameters that earlier ones left in effect. `attempt` is
/// an index into the experiment's.
ComparableFields facts_of(store::Experiment& experiment, std::size_t attempt);

/// The content of the file that a fact of that experiment or attempt names, if it is UTF-8 text of
/// at most 4 MiB. Throws `damaged`.
std::optional<std::string> text_of_file(const store::Experiment& experiment,
                                        std::optional<std::size_t> attempt,
                                        const std::string& name);

struct Difference {
  Section section;
  std::string name;
  /// For each side. Empty where it has none.
  std::vector<std::optional<store::Json>> values;
};

/// 1 and 1.0 are the same.
std::vector<Difference> differences_among(const std::vector<ComparableFields>& sides);

}  // namespace waypost::query
