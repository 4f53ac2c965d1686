#include "store/read/labels.hpp"

#include <algorithm>

#include "store/base/text.hpp"
#include "store/read/metadata.hpp"

namespace waypost::store {
namespace {

std::string name_unless_damaged(const Experiment& experiment) {
  try {
    return Metadata(experiment.history()).name;
  } catch (const std::exception&) {
    return {};  // The message that needs the label may be about this very damage.
  }
}

}  // namespace

std::string experiment_label(std::string_view name, std::string_view key) {
  constexpr std::size_t short_key_size = 8;
  const bool looks_random = key.find_first_not_of("0123456789abcdef") == std::string_view::npos &&
                            !key.starts_with("00000");
  if (looks_random) key = key.substr(0, short_key_size);
  return name.empty() ? std::string(key) : concat(name, " (", key, ")");
}

std::string experiment_label(const Experiment& experiment) {
  return experiment_label(name_unless_damaged(experiment), experiment.key());
}

std::string experiment_label(const Path& folder) {
  try {
    return experiment_label(Experiment(folder));
  } catch (const std::exception&) {
    return experiment_label("", folder.filename().native());
  }
}

std::vector<std::string> distinct_labels(const std::vector<Experiment>& experiments) {
  std::vector<std::string> names(experiments.size());
  std::ranges::transform(experiments, names.begin(), name_unless_damaged);
  std::vector<std::string> labels = names;
  for (std::size_t index = 0; index < names.size(); ++index) {
    if (names[index].empty() || std::ranges::count(names, names[index]) > 1)
      labels[index] = experiment_label(names[index], experiments[index].key());
  }
  return labels;
}

}  // namespace waypost::store
