#pragma once

#include <array>
#include <atomic>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "store/logged_files.hpp"
#include "store/secret_assignments.hpp"
#include "store/secret_names.hpp"

namespace waypost::store {

/// Keeps secrets out of the store. It knows them by their names, by their forms, and by the values
/// that it has met. Each becomes as many asterisks, so a file keeps its size and layout.
///
/// Any thread may call it, also in a forked child: it has no lock.
class Redactor {
 public:
  /// It also learns the values of this process's secret variables.
  explicit Redactor(const std::vector<std::string>& api_keys = {});
  ~Redactor();
  Redactor(const Redactor&) = delete;
  Redactor& operator=(const Redactor&) = delete;

  [[nodiscard]] std::string masked(std::string text, TextKind kind = TextKind::plain) const;

  /// Masks it from now on, unless it is so short that it would mask ordinary words.
  void learn(std::string_view secret);

  // These also learn what they find, and mask it from then on even where it stands alone.
  /// Any value: an event's body, a config, a command's words.
  void clean(Json& value);
  /// A config, a script or a patch. One in UTF-16 that has a secret comes back in UTF-8.
  std::string cleaned_file(std::string_view name, std::string bytes);

  /// For a file that a user logs on purpose: only the API keys are masked, also across two blocks.
  void pass_without_api_keys(const std::function<void(const BlockSink&)>& read,
                             const BlockSink& take) const;

  /// Whether `text` ends in the first few bytes of a value that it knows.
  [[nodiscard]] bool ends_in_part_of_a_secret(std::string_view text) const;

  /// For each value that it knows, the length and 40 bits of the hash: enough for another process
  /// to recognize it, and too little to recover it. A short password could be guessed from that,
  /// and has none.
  [[nodiscard]] std::set<std::string> prints() const;
  /// Also masks that value. No other thread may be using the redactor.
  void add_print(const std::string& print);
  /// Likewise, all that the other knows.
  void learn_from(const Redactor& other);

 private:
  void clean(Json& value, Secrecy secrecy);
  void clean_text(std::string& text, TextKind kind);
  template <typename Use>
  void for_each_known(const Use& use) const;

  std::vector<std::string> api_keys_;
  /// Filled from the front, and never changed.
  std::array<std::atomic<const std::string*>, 256> known_{};
  /// Lengths and hashes.
  std::set<std::pair<std::size_t, std::uint64_t>> prints_;
};

/// All of the value if the name is a secret's, and any parts that have a secret's shape.
std::vector<std::string> secrets_of_variable(std::string_view name, std::string_view value);

}  // namespace waypost::store
