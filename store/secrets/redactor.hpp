#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/base/files.hpp"
#include "store/base/json.hpp"
#include "store/secrets/assignments.hpp"
#include "store/secrets/names.hpp"
#include "store/secrets/secret_set.hpp"

namespace waypost::store {

/// Masks secrets in text. It knows them by their names, by their shapes, and by the values that it
/// has met, of which it holds any number. Each becomes as many asterisks, so a file keeps its size
/// and layout.
///
/// Any thread may call it, also in a forked child.
class Redactor {
 public:
  /// Says whether a value is the key of an experiment, which is no secret under any name.
  using KeyTest = std::function<bool(std::string_view)>;

  /// It also learns the values of this process's secret variables.
  explicit Redactor(const std::vector<std::string>& api_keys = {}, KeyTest is_experiment_key = {});

  [[nodiscard]] std::string redact_text(std::string text, TextKind kind = TextKind::plain) const;
  /// Masks only the values that it knows. It is for names, in which `key=value` assigns nothing.
  [[nodiscard]] std::string redact_name(std::string name) const;

  /// Masks it from now on, unless it is so short that it would mask ordinary words. A
  /// value that `is_doubtful` is masked in text, and is not sought in the files that stay whole.
  void add_secret(std::string_view secret, bool is_doubtful = false);
  /// How many values it has learned. The count only grows.
  [[nodiscard]] std::size_t known_count() const;

  // These two also learn what they find, and mask it from then on even where it stands alone.
  /// Any value: a config, a command's words.
  void redact_json(Json& value);
  /// A config, a script or a patch. One in UTF-16 that has a secret comes back in UTF-8. Throws
  /// `invalid` for a file that cannot be read as text, since nothing in it could be masked.
  std::string redact_file(std::string_view name, std::string bytes);

  /// For a file that is stored whole: only the API keys are masked, also across two blocks.
  void pass_without_api_keys(const std::function<void(const BlockSink&)>& read,
                             const BlockSink& take) const;

  // These three serve `FileSearch`.
  [[nodiscard]] bool finds_known_value(std::string_view bytes) const;
  [[nodiscard]] std::size_t match_bytes_max() const;
  /// Whether a whole text file has a secret by its name. It asks for more evidence than masking
  /// does, because data and vocabularies are full of words such as `password`.
  [[nodiscard]] bool recognizes_secret(std::string_view file_name, const std::string& bytes) const;

  /// Whether `text` ends in the first few bytes of a value that it knows.
  [[nodiscard]] bool ends_in_part_of_a_secret(std::string_view text) const;

  /// For each value that it has learned after the first `skipped`, the length and 40 bits of the
  /// hash. That lets another process recognize the value without being told it.
  [[nodiscard]] std::vector<std::string> fingerprints(std::size_t skipped = 0) const;
  /// Also masks the value that has this fingerprint. No other thread may be using the redactor.
  void add_fingerprint(const std::string& fingerprint);
  /// Likewise, all that the other knows.
  void learn_from(const Redactor& other);

 private:
  [[nodiscard]] bool is_public(std::string_view value) const;
  /// Each secret in the text, and whether it is doubtful.
  [[nodiscard]] std::vector<std::pair<std::string_view, bool>> secrets_in(std::string_view text,
                                                                          TextKind kind) const;
  void redact_json(Json& value, SecretLikelihood likelihood);
  void clean_object(Json& object, SecretLikelihood likelihood);
  void clean_text(std::string& text, TextKind kind);

  KeyTest is_experiment_key_;
  std::vector<std::string> api_keys_;
  SecretSet known_;
  /// Those of them that are not doubtful.
  SecretSet sought_;
  /// The hashes of the fingerprints, by length.
  std::map<std::size_t, std::set<std::uint64_t>> fingerprints_;
};

/// Takes `key`, and the key of each experiment in the store, for experiments' keys.
Redactor::KeyTest keys_of_store(Path store, std::string key);

/// All of the value if the name is a secret's, and any parts that have a secret's shape.
std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value);

}  // namespace waypost::store
