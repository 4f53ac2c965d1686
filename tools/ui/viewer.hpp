#pragma once

#include <string>

#include "store/read/store.hpp"
#include "tools/ui/experiment_cache.hpp"
#include "tools/ui/http.hpp"
#include "tools/ui/summary_feed.hpp"

namespace waypost::ui {

/// The viewer's routes, which docs/viewing.md lists. Any thread may call it.
class Viewer {
 public:
  explicit Viewer(store::Store store);

  [[nodiscard]] const std::string& token() const { return token_; }
  /// A failure becomes a reply that says why.
  Response answer(const Request& request);

 private:
  Response route(const Request& request);
  [[nodiscard]] Response page() const;

  const store::Store store_;
  const std::string token_;
  SummaryFeed roster_{store_};
  ExperimentCache experiments_;
};

}  // namespace waypost::ui
