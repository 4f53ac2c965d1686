#include "uploader/destination/placement.hpp"

#include <cctype>

#include "store/base/text.hpp"
#include "uploader/net/json_fields.hpp"

namespace waypost::uploader {
namespace {

std::string without_case_and_punctuation(const std::string& name) {
  std::string characters = store::lower_case(name);
  std::erase_if(characters, [](unsigned char character) {
    return std::ispunct(character) != 0 || std::isspace(character) != 0;
  });
  return characters;
}

}  // namespace

Placement Placement::named_by(const store::Experiment& experiment) {
  const store::AttemptStart& creator = experiment.creation().creator;
  Placement named{creator.workspace, creator.project};
  for (const store::Attempt& attempt : experiment.attempts())
    named = named.or_else({attempt.start.workspace, attempt.start.project});
  return named;
}

std::optional<Placement> Placement::recorded_in(const LedgerState& ledger) {
  const std::string text = ledger.value(ledger_key::placement);
  return text.empty() ? std::nullopt : from_json(store::parse_stored_json(text));
}

std::optional<Placement> Placement::from_json(const Json& metadata) {
  if (!metadata.contains("projectName")) return std::nullopt;
  return Placement{text_field(metadata, "workspaceName"), text_field(metadata, "projectName")};
}

Placement Placement::or_else(const Placement& fallback) const {
  return {workspace.empty() ? fallback.workspace : workspace,
          project.empty() ? fallback.project : project};
}

bool Placement::contradicts(const Placement& other) const {
  const auto differ = [](const std::string& ours, const std::string& theirs) {
    return !ours.empty() && !theirs.empty() && ours != theirs;
  };
  return differ(workspace, other.workspace) || differ(project, other.project);
}

bool Placement::is_met_by(const Placement& actual) const {
  const auto is_met = [](const std::string& ours, const std::string& theirs) {
    return ours.empty() ||
           without_case_and_punctuation(ours) == without_case_and_punctuation(theirs);
  };
  return is_met(workspace, actual.workspace) && is_met(project, actual.project);
}

LedgerValues Placement::ledger_values() const {
  return {{ledger_key::placement,
           store::dump({{"workspaceName", workspace}, {"projectName", project}})}};
}

std::string describe(const Placement& placement) {
  return concat(placement.project.empty() ? "the default project"
                                          : "the project " + store::in_quotes(placement.project),
                placement.workspace.empty()
                    ? ""
                    : " in the workspace " + store::in_quotes(placement.workspace));
}

}  // namespace waypost::uploader
