#pragma once

#include "uploader/sync/sync_context.hpp"

// Telling Comet whether the experiment is running, and how it ended. The tasks throw
// `UploadAborted`.
namespace waypost::uploader {

/// Silence is no proof, so an experiment that is only presumed dead has not ended.
bool has_ended(const store::Experiment& experiment);

inline bool is_crash(State state) { return state == State::failed || state == State::dead; }
/// Empty for a run that finished.
std::string error_of(const store::ExperimentStatus& status);

bool is_state_due(const store::Experiment& experiment, const LedgerState& ledger);

/// Comet shows an experiment as running while these keep coming.
Task<> send_heartbeat(const SyncContext& pass, bool offline);

/// Comes after everything else, so that Comet never shows an end with data still on its way.
Task<> send_end(const SyncContext& pass, bool offline);

}  // namespace waypost::uploader
