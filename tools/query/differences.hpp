// Compares experiments, or the attempts of one, for `waypost diff`. Each side is flattened into a
// map of named values, and a difference is a name whose values are not all equal. To compare
// something new, add it in `comparable_fields_of`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "store/read/experiment.hpp"

namespace waypost::query {

/// The groups of names, in the order in which `diff` prints them.
enum class Section : std::uint8_t { run, parameter, other, environment, package, file, metric };
std::string_view name_of(Section section);

/// All that can be compared of an experiment or an attempt, by section and name.
using ComparableFields = std::map<std::pair<Section, std::string>, Json>;

/// Flattens a whole experiment. A file or a long detail is represented by its hash and size.
ComparableFields comparable_fields_of(store::Experiment& experiment);
/// Flattens what one attempt recorded, with the parameters and others that earlier attempts left in
/// effect. `attempt` is an index into `Experiment::attempts`.
ComparableFields comparable_fields_of(store::Experiment& experiment, std::size_t attempt);

/// Returns a logged file's content if it is UTF-8 text of at most 4 MiB. `name` must be in the
/// `file` section of that experiment or attempt. Throws `damaged`.
std::optional<std::string> text_of_file(const store::Experiment& experiment,
                                        std::optional<std::size_t> attempt,
                                        const std::string& name);

struct Difference {
  Section section;
  std::string name;
  /// One value for each side. It is empty for a side that lacks the name.
  std::vector<std::optional<Json>> values;
};

/// Returns the names that differ, sorted by section and name. The numbers 1 and 1.0 are equal.
std::vector<Difference> differences_among(const std::vector<ComparableFields>& sides);

}  // namespace waypost::query
