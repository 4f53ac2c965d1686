#include "tools/cli/recording/artifact.hpp"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>
#include <waypost/waypost.hpp>

#include "store/artifacts/versions.hpp"
#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"
#include "store/gc/editing.hpp"
#include "store/index/resolve.hpp"
#include "store/read/artifacts.hpp"
#include "store/read/labels.hpp"
#include "tools/cli/recording/checkpoint.hpp"
#include "tools/cli/selection.hpp"
#include "tools/cli/signals.hpp"
#include "tools/cli/terminal/output.hpp"
#include "tools/cli/terminal/table.hpp"
#include "tools/cli/viewing/description_text.hpp"
#include "tools/query/field.hpp"
#include "tools/query/lineage.hpp"

namespace waypost::cli {
namespace {

std::string version_label(const Json& version) {
  return store::ArtifactRecord{.name = version.at("name"), .digest = version.at("digest")}.label();
}

std::string listed(const Json& texts) {
  return texts.empty() ? "-"
                       : fmt::format("{}", fmt::join(texts.get<std::vector<std::string>>(), ", "));
}

/// Prints the version as it is now, after a command has changed it.
int report_version(const store::Store& store, const std::string& reference, bool as_json) {
  const Json version =
      query::describe_version(store::ArtifactCatalog(store).resolve(reference), store);
  if (as_json) {
    print(store::dump(version) + "\n");
  } else {
    print_line(concat(version_label(version), ": ",
                      store::pluralize(version.at("file_count"), "file"), ", ",
                      store::format_bytes(version.at("bytes")), "; its aliases are ",
                      listed(version.at("aliases"))));
  }
  flush_output();
  return exit_ok;
}

/// Checks what it can before a run is started, so that a mistake leaves no empty experiment.
ArtifactOptions artifact_options_of(const ArtifactArguments& arguments) {
  if (arguments.path.empty() == arguments.checkpoint.key.empty())
    throw UsageError("give either a PATH or --from KEY");
  ArtifactOptions options{.name = arguments.name,
                          .type = arguments.type,
                          .aliases = arguments.aliases,
                          .is_reference = arguments.is_reference};
  try {
    store::check_artifact_name(options.name);
    std::ranges::for_each(options.aliases, store::check_alias);
    if (arguments.metadata.empty()) return options;
    if (!store::parse_json(arguments.metadata).is_object())
      throw Error(ErrorKind::invalid, R"(--metadata takes a JSON object, such as '{"rows": 100}')");
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  options.metadata = Value::from_json(arguments.metadata);
  return options;
}

std::string run_line(const Json& run) {
  const Json& name = run.at("name");
  std::string line =
      concat(store::experiment_label(name.is_null() ? "" : cell_of(name), cell_of(run.at("key"))),
             ", ", cell_of(run.at("state")));
  if (!run.at("script").is_null()) line += ", " + cell_of(run.at("script"));
  if (!run.at("commit").is_null()) line += " at commit " + cell_of(run.at("commit")).substr(0, 12);
  return run.at("has_uncommitted_changes") == true ? line + " with uncommitted changes" : line;
}

void print_lineage(const Json& version, const std::string& indent) {
  for (const auto& [field, verb, onward, onward_verb, unrelated_verb] :
       {std::tuple("made_by", "made by ", "inputs", "from ", "which afterwards used "),
        {"used_by", "used by ", "outputs", "for ", "which before that made "}}) {
    for (const Json& run : version.value(field, Json::array())) {
      print_line(concat(indent, verb, run_line(run)));
      for (const Json& other : run.at(onward)) {
        print_line(concat(indent, "  ",
                          other.at("is_used_after_making") == true ? unrelated_verb : onward_verb,
                          version_label(other), " (", cell_of(other.at("type")),
                          other.at("is_in_store") == true ? ")" : ", not in this store)"));
        print_lineage(other, indent + "    ");
      }
    }
  }
}

void print_version(const Json& version, const store::Store& store) {
  const auto runs = [&](const char* field) {
    Json labels = Json::array();
    for (const std::string key : version.at(field))
      labels.push_back(store::experiment_label(store.folder_of(key)));
    return listed(labels);
  };
  std::vector<Row> rows;
  for (const char* field : {"name", "type", "digest", "path"})
    rows.push_back({field, cell_of(version.at(field))});
  rows.push_back({"aliases", listed(version.at("aliases"))});
  for (const auto& [alias, others] : version.at("conflicts").items()) {
    rows.push_back({"conflict", concat("elsewhere, ", alias, " was moved to ", listed(others),
                                       "; the later move holds, until one is made here")});
  }
  rows.push_back({"size", concat(store::format_bytes(version.at("bytes")), " in ",
                                 store::pluralize(version.at("file_count"), "file"),
                                 version.at("reference").is_null() ? "" : ", not copied")});
  rows.push_back({"created", store::format_time(version.at("created"))});
  rows.push_back({"metadata", cell_of(version.at("metadata"))});
  rows.push_back({"made by", runs("made_by")});
  rows.push_back({"used by", runs("used_by")});
  constexpr std::size_t files_listed_max = 20;
  const Json& files = version.at("files");
  for (std::size_t index = 0; index < std::min(files.size(), files_listed_max); ++index) {
    rows.push_back(
        {index == 0 ? "files" : "", concat(cell_of(files[index].at("path")), " (",
                                           store::format_bytes(files[index].at("bytes")), ")")});
  }
  if (files.size() > files_listed_max)
    rows.push_back(
        {"", concat("and ", files.size() - files_listed_max, " more; --json lists all")});
  print_table(rows, Heading::none);
}

}  // namespace

int add_artifact(const std::string& store_path, const ArtifactArguments& arguments) {
  ArtifactOptions artifact = artifact_options_of(arguments);
  Options options{.store = store_path, .role = Role::evaluator, .capture = Capture::nothing()};
  options.online = false;
  options.quiet = true;
  Path source = arguments.path;
  std::optional<store::TempFolder> staged;
  if (arguments.checkpoint.key.empty()) {
    std::ignore = store::FileTree(source);
    // Every store gives one name the same experiment, so merging two makes no second one.
    options.key = store::key_of_text("artifact " + artifact.name);
    options.project = arguments.project;
    if (!store::Store(store_path, store::Settings()).has(options.key)) {
      options.name = "artifact " + artifact.name;
      options.tags = {"artifact"};
    }
  } else {
    const store::Store store = existing_store(store_path);
    const store::Experiment experiment(find_folder(store, arguments.checkpoint.key));
    const store::StoredCheckpoint checkpoint = choose_checkpoint(experiment, arguments.checkpoint);
    options.key = experiment.key();
    source = staged.emplace(store.root()).path();
    copy_checkpoint(checkpoint, source, {.with_optimizer = false, .may_link = true});
    if (artifact.type.empty()) artifact.type = store::model_artifact_type;
    Json metadata{{"step", checkpoint.step},
                  {"score", store::value_or_null(checkpoint.first().score)}};
    if (!arguments.metadata.empty()) metadata.update(store::parse_json(arguments.metadata));
    artifact.metadata = Value::from_json(store::dump(metadata));
  }
  Run run = start(options);
  const std::optional<Artifact> made = run.log_artifact(source, artifact);
  if (!run.end().ok() || !made) return exit_failure;
  return report_version(existing_store(run.store()), concat(made->name, ":", made->digest),
                        arguments.as_json);
}

int list_artifacts(const std::string& store_path, const ArtifactArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::ArtifactCatalog catalog(store);
  std::vector<Json> versions;
  for (const store::ArtifactVersion& version : std::views::values(catalog.versions())) {
    if ((arguments.name.empty() || query::matches_pattern(arguments.name, version.last().name)) &&
        (arguments.type.empty() || arguments.type == version.last().type)) {
      versions.push_back(query::describe_version(version, store));
    }
  }
  std::ranges::stable_sort(versions, {}, [](const Json& one) {
    return std::pair(one.at("name").get<std::string>(), one.at("created").get<std::int64_t>());
  });
  std::vector<Row> rows{{"ARTIFACT", "TYPE", "ALIASES", "SIZE", "FILES", "CREATED", "NOTE"}};
  for (const Json& one : versions) {
    const char* const note = one.at("reference").is_null() ? "-" : "reference";
    rows.push_back({version_label(one), one.at("type"), listed(one.at("aliases")),
                    store::format_bytes(one.at("bytes")), cell_of(one.at("file_count")),
                    store::format_time(one.at("created")),
                    one.at("is_here") == true ? note : "not here"});
  }
  arguments.as_json ? print(store::dump(versions) + "\n")
                    : print_table(rows, Heading::first_row, {"CREATED"});
  flush_output();
  for (const std::string& failure : catalog.failures()) print_error(failure);
  return catalog.failures().empty() ? exit_ok : exit_failure;
}

int show_artifact(const std::string& store_path, const ArtifactArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::ArtifactCatalog catalog(store);
  const store::ArtifactVersion& found = catalog.resolve(arguments.reference);
  Json version = query::describe_version(found, store);
  version.update({{"path", nullptr}, {"problem", nullptr}, {"files", Json::array()}});
  try {
    const auto& [key, made] = store::intact_copy_of(found, store);
    version["path"] = store::artifact_path(store.folder_of(key), made).native();
    for (const auto& [path, digest] : store::artifact_entries(store.folder_of(key), made))
      version["files"].push_back(
          {{"path", path.native()}, {"hash", digest.hash}, {"bytes", digest.bytes}});
  } catch (const Error& error) {
    version["problem"] = error.what();
  }
  arguments.as_json ? print(store::dump(version) + "\n") : print_version(version, store);
  flush_output();
  if (version.at("problem").is_null()) return exit_ok;
  print_error(cell_of(version.at("problem")));
  return exit_failure;
}

int get_artifact(const std::string& store_path, const ArtifactArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const Path target = output_folder(arguments.output);
  const store::ArtifactCatalog catalog(store);
  const store::ArtifactVersion& version = catalog.resolve(arguments.reference);
  const auto& [key, made] = store::intact_copy_of(version, store);
  const Path source = store::artifact_path(store.folder_of(key), made);
  unwind_at_signals();
  // The folder is filled under a temporary name, so that it appears whole or not at all.
  const store::TempFolder temp(target.parent_path());
  store::copy_entries(store::artifact_entries(store.folder_of(key), made),
                      made.single_file.empty() ? source : source.parent_path(), temp.path());
  store::rename_synced(temp.path(), target);
  Json json = query::describe_version(version, store);
  json["path"] = target.native();
  arguments.as_json
      ? print(store::dump(json) + "\n")
      : print_line(concat(made.label(), " (", store::format_bytes(made.bytes), ") is in ", target));
  flush_output();
  return exit_ok;
}

int alias_artifact(const std::string& store_path, const ArtifactArguments& arguments) {
  try {
    std::ranges::for_each(arguments.aliases, store::check_alias);
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  const store::Store store = existing_store(store_path);
  const store::ArtifactCatalog catalog(store);
  // The record goes with the version, so that whoever gets the one gets the other.
  const auto& [key, made] = catalog.resolve(arguments.reference).made.back();
  store::ArtifactRecord record{.action = store::ArtifactRecord::Action::aliased,
                               .name = made.name,
                               .digest = made.digest,
                               .type = made.type,
                               .aliases = {arguments.aliases.begin(), arguments.aliases.end()}};
  catalog.prepare(record);
  store::MaintenanceRecord(store::Experiment(store.folder_of(key)))
      .write(store::EventKind::artifact, record.encode());
  return report_version(store, concat(made.name, ":", made.digest), arguments.as_json);
}

int show_lineage(const std::string& store_path, const ArtifactArguments& arguments) {
  const store::Store store = existing_store(store_path);
  const store::ArtifactCatalog catalog(store);
  const Json lineage = query::lineage_of(catalog.resolve(arguments.reference), catalog, store);
  if (arguments.as_json) {
    print(store::dump(lineage) + "\n");
  } else {
    print_line(concat(version_label(lineage), " (", cell_of(lineage.at("type")), ")"));
    print_lineage(lineage, "  ");
  }
  flush_output();
  for (const std::string& failure : catalog.failures()) print_error(failure);
  return catalog.failures().empty() ? exit_ok : exit_failure;
}

}  // namespace waypost::cli
