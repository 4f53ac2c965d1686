// The subcommands of `waypost artifact`, with the conventions of tools/cli/commands.hpp.
#pragma once

#include "tools/cli/commands.hpp"

namespace waypost::cli {

/// Each subcommand uses only some of these.
struct ArtifactArguments {
  std::string reference;
  std::string path;
  std::string name;
  std::string type;
  std::string project;
  std::string metadata;
  std::string output;
  std::vector<std::string> aliases;
  CheckpointArguments checkpoint;
  bool is_reference = false;
  bool as_json = false;
};

int add_artifact(const std::string& store_path, const ArtifactArguments& arguments);
int list_artifacts(const std::string& store_path, const ArtifactArguments& arguments);
int show_artifact(const std::string& store_path, const ArtifactArguments& arguments);
int get_artifact(const std::string& store_path, const ArtifactArguments& arguments);
int alias_artifact(const std::string& store_path, const ArtifactArguments& arguments);
int show_lineage(const std::string& store_path, const ArtifactArguments& arguments);

}  // namespace waypost::cli
