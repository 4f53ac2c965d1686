#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <waypost/error.hpp>
#include <waypost/types.hpp>

namespace waypost {

/// What `Reader::series` does if the experiment is damaged or some of its records are missing.
enum class Partial : std::uint8_t { refused, accepted };

/// An experiment, running or not, opened for reading. For one thread at a time.
class WAYPOST_API Reader {
 public:
  Reader(Reader&&) noexcept;
  Reader& operator=(Reader&&) noexcept;
  ~Reader();

  [[nodiscard]] std::string key() const;
  [[nodiscard]] State state() const;
  /// The numbers of one series' default view, in the order of their steps. A series that has no
  /// steps is numbered from 0. The name is the one that `waypost show` gives, such as `val/loss`.
  /// With no rank, the series is that of the lowest rank that has it.
  ///
  /// Throws `not_found` if the name fits no series, `invalid` if it fits several, and `damaged` or
  /// `io` if points may be missing.
  Curve series(std::string_view name, std::string_view context = {}, std::optional<int> rank = {});
  /// What reading has found damaged or missing, and has left out.
  [[nodiscard]] const std::vector<std::string>& problems() const;

 private:
  friend Reader open(std::string_view key, const std::filesystem::path& store, Partial partial);
  struct Impl;
  explicit Reader(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

/// `key` may also be the start of a key, or a name. The store is found as for `start`.
WAYPOST_API Reader open(std::string_view key, const std::filesystem::path& store = {},
                        Partial partial = Partial::refused);

}  // namespace waypost
