#include "store/secrets/credential_files.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "store/base/regex.hpp"
#include "store/base/text.hpp"

namespace waypost::store {
namespace {

// These are shell patterns for the end of a path.
// clang-format off
constexpr auto credential_patterns = std::to_array<const char*>({
    "*.env", "*/.env[-_.]*", "*/token.txt", "*_token.txt", "*/.token", "*api[-_]key",
    "*api[-_]key.txt", "*/.envrc", "*/[._]netrc", "*/.pgpass", "*/pgpass.conf", "*/.my.cnf",
    "*/.git-credentials", "*/.git/config", "*/.npmrc", "*/.pypirc", "*/.htpasswd",
    "*/.comet.config*", "*/.s3cfg", "*/.boto", "*/.passwd-s3fs", "*/rclone.conf",
    "*/.vault-token", "*/.databrickscfg", "*/kubeconfig", "*/kaggle.json", "*/credentials",
    "*/credentials.json", "*_credentials.json", "*/client_secret*.json",
    "*/service[-_]account*.json", "*/.secrets", "*/secrets.json", "*/secrets.toml",
    "*/secrets.yaml", "*/secrets.yml", "*/id_rsa", "*/id_dsa", "*/id_ecdsa*", "*/id_ed25519*",
    "*.pem", "*.key", "*.p12", "*.pfx", "*.ppk", "*.jks", "*.keystore", "*.keytab", "*.kdbx",
    "*/huggingface/token", "*/huggingface/stored_tokens", "*/.ssh/*", "*/.aws/*", "*/.azure/*",
    "*/.gnupg/*", "*/.kube/*", "*/.docker/config.json", "*/.config/gcloud/*",
    "*/.config/gh/hosts.yml"});
// clang-format on

/// Public keys, templates, and the state of a random generator in a checkpoint.
constexpr auto harmless_patterns = std::to_array<const char*>(
    {"*.pub", "*.example", "*.sample", "*.template", "*rng*.key", "*random*.key", "*conda.env"});

constexpr std::string_view patch_header = "diff --git ";
constinit const Regex binary_change = R"(\nGIT binary patch\n|\nBinary files |\x00)";

/// The header is `a/OLD b/NEW`, with each path in quotes if it has unusual characters.
bool names_credential_file(std::string paths) {
  std::erase(paths, '"');
  return is_credential_file(paths) || is_credential_file(paths.substr(0, paths.find(" b/")));
}

}  // namespace

bool is_credential_file(const Path& path) {
  const std::string text = "/" + lower_case(path.native());
  const auto matches = [&](const char* pattern) { return fnmatch(pattern, text.c_str(), 0) == 0; };
  return std::ranges::any_of(credential_patterns, matches) &&
         std::ranges::none_of(harmless_patterns, matches);
}

std::vector<std::string_view> files_of_patch(std::string_view patch) {
  std::vector<std::string_view> parts;
  for (; !patch.empty(); patch.remove_prefix(parts.back().size())) {
    const std::size_t next = patch.find(concat("\n", patch_header));
    parts.push_back(next == std::string_view::npos ? patch : patch.substr(0, next + 1));
  }
  return parts;
}

std::string without_private_files(std::string_view patch) {
  std::string kept;
  for (const std::string_view part : files_of_patch(patch)) {
    const std::string_view header = part.substr(0, part.find('\n'));
    const std::string paths(header.substr(std::min(patch_header.size(), header.size())));
    const bool is_private = part.starts_with(patch_header) &&
                            (binary_change.find(part) || names_credential_file(paths));
    kept += is_private ? concat("# Changed, and left out of this patch: ", paths, "\n") : part;
  }
  return kept;
}

}  // namespace waypost::store
