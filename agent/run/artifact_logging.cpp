#include "agent/run/artifact_logging.hpp"

#include <ranges>

#include "store/artifacts/versions.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/read/artifacts.hpp"

namespace waypost {
namespace {

Artifact found_artifact(const store::ArtifactVersion& version, const store::Store& store) {
  const store::ArtifactUse& copy = store::intact_copy_of(version, store);
  return {.name = copy.record.name,
          .type = version.last().type,
          .digest = copy.record.digest,
          .path = store::artifact_path(store.folder_of(copy.key), copy.record),
          .aliases = {version.aliases.begin(), version.aliases.end()},
          .metadata = Value::from_json(store::dump(version.metadata()))};
}

/// One name is one kind of thing, since a server keeps models apart from other artifacts.
std::string type_for(const store::ArtifactCatalog& catalog, const std::string& name,
                     const std::string& wanted) {
  const auto earlier = catalog.versions().lower_bound({name, ""});
  if (earlier == catalog.versions().end() || earlier->first.first != name)
    return wanted.empty() ? "dataset" : wanted;
  const std::string& type = earlier->second.last().type;
  if (wanted.empty() || wanted == type) return type;
  throw Error(ErrorKind::invalid, concat("the artifact ", store::in_quotes(name), " has the type ",
                                         store::in_quotes(type), "; give this one another name"));
}

void require_store_outside(const store::FileTree& tree, const store::Store& store) {
  const std::string inside =
      (weakly_canonical(store.root()).lexically_relative(weakly_canonical(tree.root)) / "");
  const auto is_in_store = [&](const store::FileTree::Entry& entry) {
    return inside == "./" || entry.relative_path.native().starts_with(inside);
  };
  if (tree.is_single_file || std::ranges::none_of(tree.entries, is_in_store)) return;
  throw Error(ErrorKind::invalid, concat(tree.root, " holds the store ", store.root(),
                                         "; log a folder that has only the data"));
}

void warn_of_secrets(const agent::UserNotifier& notifier, const store::FileTree& tree,
                     const store::NewVersion& version) {
  for (const Path& file : tree.credential_files) {
    notifier.warn_once("artifact's credentials",
                       concat(tree.root / file, " is a credential file, and is left out"));
  }
  if (version.secret_files.empty()) return;
  notifier.warn(concat("the artifact ", version.record.label(), " will stay in this store, since ",
                       Path(version.secret_files.front()).filename(),
                       " seems to hold a secret; take that out, and log it again"));
}

/// A bad alias is no reason to lose a model at the end of its training.
std::set<std::string> valid_aliases(const std::vector<std::string>& aliases,
                                    const agent::UserNotifier& notifier) {
  std::set<std::string> valid;
  for (const std::string& alias : aliases) {
    try {
      store::check_alias(alias);
      valid.insert(alias);
    } catch (const Error& error) {
      notifier.warn(concat(error.what(), "; the artifact is logged without it"));
    }
  }
  return valid;
}

/// A job that is requeued logs its data again, and its earlier folder will then do.
void reuse_own_copy(store::NewVersion& version, const store::ArtifactCatalog& catalog,
                    const std::string& name, const store::Store& store, const Path& experiment) {
  const store::ArtifactVersion* const known = catalog.find(name, version.record.digest);
  if (known == nullptr || !version.record.uri.empty() || !version.secret_files.empty()) return;
  store::ArtifactVersion own = *known;
  std::erase_if(own.made, [&](const store::ArtifactUse& made) {
    return made.key != experiment.filename() || !made.record.uri.empty();
  });
  if (own.made.empty()) return;
  try {
    const std::string folder = store::intact_copy_of(own, store).record.folder;
    store::try_remove_tree(store::artifact_folder(experiment, version.record));
    version.record.folder = folder;
  } catch (const Error&) {
    return;  // The new folder takes the place of a damaged one.
  }
}

}  // namespace

Artifact find_artifact(std::string_view reference, const std::filesystem::path& store) {
  const store::Store found = agent::store_of_program(store, store::Settings());
  found.require();
  return found_artifact(store::ArtifactCatalog(found).resolve(reference), found);
}

Artifact agent::log_artifact(ActiveRun& run, const Path& source, const ArtifactOptions& options) {
  run.refuse_in_forked_child();
  const Json metadata = store::parse_json(options.metadata.json());
  if (!metadata.is_null() && !metadata.is_object())
    throw Error(ErrorKind::invalid, "an artifact's metadata must be a map of names to values");
  if (!options.type.empty()) store::check_name("artifact's type", options.type);
  const store::FileTree tree(source,
                             options.is_reference ? std::vector<std::string>() : options.excluded);
  const Path own_name =
      tree.is_single_file ? tree.entries.front().relative_path : tree.root.filename();
  const std::string name = options.name.empty() ? own_name.native() : options.name;
  store::check_artifact_name(name);
  const store::Store store(run.folder().parent_path(), store::Settings());
  require_store_outside(tree, store);
  const store::ArtifactCatalog before(store);
  const std::string type = type_for(before, name, options.type);
  const store::VersionPlace place{run.folder(), run.placement().attempt, name, &before,
                                  &run.redactor()};
  store::NewVersion version = options.is_reference ? store::store_reference(tree, place)
                                                   : store::store_version(tree, place);
  reuse_own_copy(version, before, name, store, run.folder());
  store::ArtifactRecord& record = version.record;
  record.name = name;
  record.type = type;
  record.metadata = metadata;
  record.aliases = valid_aliases(options.aliases, run.notifier());
  record.aliases.insert(store::latest_alias);
  // The copying may have taken hours, during which others have moved the aliases.
  store::ArtifactCatalog(store).prepare(record);
  warn_of_secrets(run.notifier(), tree, version);
  run.mark_secret_files(version.secret_files);
  run.add_event(store::EventKind::artifact, record.encode());
  run.writer().sync(run.config().disk_timeout);
  return {.name = name,
          .type = type,
          .digest = record.digest,
          .path = store::artifact_path(run.folder(), record),
          .aliases = {record.aliases.begin(), record.aliases.end()},
          .metadata = metadata.is_null() ? Value::from_json("{}") : options.metadata};
}

Artifact agent::use_artifact(ActiveRun& run, std::string_view reference) {
  const store::Store store(run.folder().parent_path(), store::Settings());
  const store::ArtifactCatalog catalog(store);
  const store::ArtifactVersion& version = catalog.resolve(reference);
  Artifact found = found_artifact(version, store);
  const auto is_own = [&](const store::ArtifactUse& use) {
    return use.key == run.folder().filename();
  };
  if (std::ranges::none_of(version.used, is_own)) {
    store::ArtifactRecord record{.action = store::ArtifactRecord::Action::used,
                                 .name = found.name,
                                 .digest = found.digest,
                                 .type = found.type};
    catalog.prepare(record);
    run.add_event(store::EventKind::artifact, record.encode());
  }
  return found;
}

}  // namespace waypost
