// The routes of `waypost ui`: the page, and the JSON that it fetches. They read the store through
// tools/query/. To add a route, extend `Viewer::route`, fetch it in assets/source.js, and
// list it in docs/reference/reading.md.
#pragma once

#include <future>
#include <string>

#include "store/index/store.hpp"
#include "tools/ui/auth.hpp"
#include "tools/ui/experiment_cache.hpp"
#include "tools/ui/http.hpp"
#include "tools/ui/summary_feed.hpp"

namespace waypost::ui {

/// Any thread may call it.
class Viewer {
 public:
  /// Makes a new random token. Throws `not_found` if this build has no plotly.js.
  Viewer(store::Store store, Access access);

  [[nodiscard]] const std::string& token() const { return token_; }
  /// Checks access, routes the request, and adds the security headers. A failure becomes a reply
  /// that says why.
  Response answer(const Request& request);

 private:
  Response route(const Request& request);
  [[nodiscard]] Response page() const;
  /// Throws `not_found` unless the store has an experiment with this whole key.
  [[nodiscard]] Path folder_of(std::string_view key) const;
  Response curves(const Request& request);
  Response about_one_experiment(const Request& request);

  const store::Store store_;
  const Access access_;
  const std::string token_;
  /// It is compressed while the user opens the browser.
  std::shared_future<std::string> gzipped_plotly_;
  SummaryFeed summary_feed_{store_};
  ExperimentCache experiments_;
};

}  // namespace waypost::ui
