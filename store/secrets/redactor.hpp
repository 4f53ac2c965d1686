// Masks secrets in text, JSON and files. This is the entry point of store/secrets/: the agent calls
// it before it stores anything, and store/outbound/ calls it again before anything leaves.
//
// A secret is known in three ways: by its shape (patterns.hpp), by the name that it is assigned to
// (assignments.hpp, names.hpp), and by its value, once that has been met (secret_set.hpp). To
// recognize a new kind of secret, extend one of those files, and not this one.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/fork_safe_mutex.hpp"
#include "store/base/json.hpp"
#include "store/secrets/assignments.hpp"
#include "store/secrets/names.hpp"
#include "store/secrets/secret_set.hpp"

namespace waypost::store {

/// Holds the secret values that a process knows, in any number, and masks them and all that looks
/// like a secret. Each byte of a secret becomes an asterisk, so a text keeps its size and layout.
/// Any thread may call any method, also in a forked child, except where a method says otherwise.
class Redactor {
 public:
  /// Says whether a value is the key of an experiment, which is no secret under any name.
  using KeyTest = std::function<bool(std::string_view)>;

  /// Learns the API keys, and the values of this process's secret environment variables.
  explicit Redactor(const std::vector<std::string>& api_keys = {}, KeyTest is_experiment_key = {});

  /// Masks by shape, by name and by known value, and learns nothing. If a pattern reaches PCRE2's
  /// limit, every line of `text` is masked.
  [[nodiscard]] std::string redact_text(std::string text, TextKind kind = TextKind::plain) const;
  /// Masks by shape and by known value. This is for names, in which `key=value` assigns nothing.
  [[nodiscard]] std::string redact_name(std::string name) const;

  /// Masks `secret` from this call on, unless it is shorter than `secret_bytes_min` or is an
  /// experiment's key. A value that `is_doubtful` is masked in text, but keeps no file from
  /// leaving.
  void add_secret(std::string_view secret, bool is_doubtful = false);
  /// Returns how many values are known. The count only grows.
  [[nodiscard]] std::size_t known_count() const;
  /// Returns the size of the shortest known value, or `SIZE_MAX` if there is none.
  [[nodiscard]] std::size_t shortest_known() const;

  /// Masks any JSON value in place, such as a config or a command's arguments. It also learns the
  /// secrets that it finds, and from then on masks them even where they stand alone.
  void redact_json(Json& value);
  /// Masks a config, a script or a patch, and learns as `redact_json` does. The extension of `name`
  /// says which it is. A file without a secret comes back unchanged. One in UTF-16 or UTF-32 that
  /// has a secret comes back in UTF-8. Throws `invalid` for a file that is not text, which the
  /// caller must then not store as masked. Only a `.patch` may have bytes that are not UTF-8.
  std::string redact_file(std::string_view name, std::string bytes);

  /// Passes the blocks that `read` produces on to `take`, with only the API keys masked, also where
  /// one spans two blocks. This is for a file that is stored whole.
  void pass_without_api_keys(const std::function<void(const BlockSink&)>& read,
                             const BlockSink& take) const;

  /// Whether the bytes hold a known value that is not doubtful.
  [[nodiscard]] bool finds_known_value(std::string_view bytes) const;
  /// Returns the length of the longest match of `finds_known_value`, by which blocks must overlap.
  [[nodiscard]] std::size_t match_bytes_max() const;
  /// Whether a whole text file has a secret by name or shape. This asks for more evidence than
  /// masking does, because data and vocabularies are full of words such as `password`.
  [[nodiscard]] bool recognizes_secret(std::string_view file_name, const std::string& bytes) const;

  /// Whether `text` ends in the first three or more bytes of a known value.
  [[nodiscard]] bool ends_in_part_of_a_secret(std::string_view text) const;

  /// Returns the length and 40 bits of the hash of each known value after the first `skipped`. With
  /// these, another process can recognize the values without being told them.
  [[nodiscard]] std::vector<std::string> fingerprints(std::size_t skipped = 0) const;
  /// Makes `redact_text` mask the value that has this fingerprint. A malformed fingerprint is
  /// ignored. No other thread may be using this redactor.
  void add_fingerprint(const std::string& fingerprint);
  /// Adds all the values and fingerprints of `other`. No other thread may be using this redactor.
  void learn_from(const Redactor& other);

 private:
  /// Whether the value is an experiment's key.
  [[nodiscard]] bool is_public(std::string_view value) const;
  /// Returns each secret that `text` shows by shape or name, and whether it is doubtful.
  [[nodiscard]] std::vector<std::pair<std::string_view, bool>> secrets_in(std::string_view text,
                                                                          TextKind kind) const;
  /// Masks in `text` the known values that occur in `original`, of which `text` is a copy.
  void mask_known(std::string_view original, std::string& text) const;
  /// `likelihood` is what the names around the value say about it.
  void redact_json(Json& value, SecretLikelihood likelihood);
  void redact_object(Json& object, SecretLikelihood likelihood);
  void learn_and_redact(std::string& text, TextKind kind);

  KeyTest is_experiment_key_;
  std::vector<std::string> api_keys_;
  SecretSet known_ GUARDED_BY(fork_safe_mutex);
  /// The known values that are not doubtful.
  SecretSet sought_ GUARDED_BY(fork_safe_mutex);
  /// The hashes of the fingerprints, by length.
  std::map<std::size_t, std::set<std::uint64_t>> fingerprints_;
};

/// Returns a test that accepts `key`, and the key of each experiment in `store`.
Redactor::KeyTest keys_of_store(Path store, std::string key);

/// Returns the secrets in an environment variable: its whole value if its name is a secret's, and
/// any parts that have a secret's shape.
std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value);

}  // namespace waypost::store
