#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/error.hpp>
#include <waypost/types.hpp>

namespace waypost {

/// An experiment, running or not, opened for reading. For one thread at a time.
class WAYPOST_API Reader {
 public:
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  [[nodiscard]] std::string key() const;
  [[nodiscard]] State state() const;
  /// The default view of one series. With no rank, of the lowest that has it. Throws `not_found` if
  /// nothing was logged under that name.
  Curve series(std::string_view name, std::string_view context = {}, std::optional<int> rank = {});
  /// What reading has found damaged or missing, and has left out.
  [[nodiscard]] const std::vector<std::string>& problems() const;

 private:
  friend Reader open(std::string_view key, const std::filesystem::path& store);
  struct Impl;
  explicit Reader(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

/// `key` may also be the start of a key, or a name. The store is found as for `start`.
WAYPOST_API Reader open(std::string_view key, const std::filesystem::path& store = {});

}  // namespace waypost
