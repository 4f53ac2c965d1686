#pragma once

#include "store/experiment.hpp"
#include "uploader/client.hpp"
#include "uploader/ledger.hpp"
#include "uploader/protocol.hpp"
#include "uploader/report.hpp"

namespace waypost::uploader {

/// What the stages of one pass over one experiment share. The ledger is claimed.
struct Pass {
  void note_acknowledged(const Amount& amount) const {
    report.acknowledged += amount;
    if (on_progress) on_progress(report.acknowledged, total);
  }

  Client& client;
  Protocol& protocol;
  Ledger& ledger;
  store::Experiment& experiment;
  Report& report;
  const OnProgress& on_progress;
  Amount total;
};

}  // namespace waypost::uploader
