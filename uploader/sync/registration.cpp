#include "uploader/sync/registration.hpp"

#include "store/base/clock.hpp"
#include "store/base/text.hpp"
#include "uploader/plan/routing.hpp"

namespace waypost::uploader {
namespace {

/// Returns whether the key was free. If not, the ledger tells whether it may be ours all the same.
Task<bool> try_to_create(const SyncContext& sync, const Placement& placement, bool is_offline) {
  const bool was_in_doubt = sync.state().registration() == registration_in_doubt;
  sync.record_durably({{ledger_key::registration, registration_in_doubt}});
  const NewRun run{placement, is_offline, sync.experiment.creation().created_ms};
  const RunCreation creation = co_await sync.destination.create(run);
  const RequestResult& result = creation.result;
  if (!result.is_accepted()) {
    if (!was_in_doubt && !creation.has_lost_reply)
      sync.record_durably({{ledger_key::registration, ""}});
    sync.client.throw_if_aborted();
  }
  if (!result.abort_reason.empty()) throw UploadAborted(result.abort_reason, true);
  if (result.is_accepted() || result.already_exists) co_return result.is_accepted();
  throw Error(ErrorKind::invalid,
              concat(sync.server.name, " would not create the experiment (", result.reason,
                     "); upload it by its key with --workspace or --project to send it elsewhere"));
}

/// Two experiments that were created apart under one key, and for different projects, are most
/// likely two runs. Joining would show this one to the readers of the other's project.
void refuse_other_project(const SyncContext& sync, const Placement& actual, bool is_unrelated) {
  const Placement& chosen = sync.options.placement;
  const Placement meant =
      is_unrelated ? chosen.or_else(Placement::named_by(sync.experiment)) : chosen;
  if (meant.is_met_by(actual)) return;
  throw Error(ErrorKind::exists,
              concat("it is meant for ", describe(meant), ", but ", sync.server.name,
                     " has its key in ", describe(actual),
                     "; to keep the two apart, rename this one's folder in the store to a new key "
                     "from `waypost key TEXT`; to merge them, upload with --join and no --project "
                     "or --workspace"));
}

[[noreturn]] void fail_to_join(const SyncContext& sync, const RequestResult& result) {
  const bool was_joined = sync.state().is_registered();
  const bool needs_run = sync.experiment.creation().mode == Mode::get && !was_joined;
  throw Error(ErrorKind::not_found,
              concat(needs_run ? "it was started with mode get, and " : "", sync.server.name,
                     " has no experiment with its key that these credentials may write to (",
                     result.reason, ")",
                     was_joined ? "; if it was deleted there, --verify sends a whole copy anew"
                                : "; upload its earlier part first, or add --join to create it"));
}

/// Empties the ledger, for a run that was deleted on the server, or a server that was set up anew.
void forget_everything(const SyncContext& sync) {
  sync.ledger.record(DeliveryStatus::lost,
                     sync.state().all_with(&LedgerState::Points::acknowledged));
  sync.ledger.record(DeliveryStatus::unsent, sync.state().all_with(&LedgerState::Points::in_doubt));
  LedgerValues values = sync.state().values();
  for (auto& [key, value] : values) value.clear();
  values[ledger_key::revoked_at] = std::to_string(store::now_ms());
  sync.ledger.record(values);
}

/// Ties the ledger to the run that was created or joined, if the server gives its runs ids.
void record_remote_id(const SyncContext& sync) {
  const std::string& id = sync.destination.info().id;
  if (id == sync.state().value(ledger_key::remote_id)) return;
  // What was acknowledged went to a run that is gone, and somebody has made another for the key.
  if (sync.state().has(ledger_key::remote_id)) forget_everything(sync);
  sync.ledger.record({{ledger_key::remote_id, id}, {ledger_key::server_name, sync.server.name}});
}

/// With `StampAge::just_appeared`, the run came to be on the server after `lookup`.
Task<> join_run(const SyncContext& sync, RunLookup lookup, const UploaderStamp& stamp,
                StampAge age) {
  const store::CreationRecord& creation = sync.experiment.creation();
  const bool was_in_doubt = sync.state().registration() == registration_in_doubt;
  const bool is_ours = was_in_doubt || (!stamp.text.empty() && stamp.token == creation.token);
  const bool is_unrelated = sync.state().registration().empty() && !is_ours && !sync.options.joins;
  if (is_unrelated && creation.mode == Mode::create) {
    throw Error(
        ErrorKind::exists,
        concat("it was started with mode create, and another experiment on ", sync.server.name,
               " has its key; upload with --join if they are one run, or else rename its folder in "
               "a store to a new key"));
  }
  if (age == StampAge::just_appeared) lookup = co_await sync.destination.look_up();
  if (lookup.placement)
    refuse_other_project(sync, *lookup.placement, is_unrelated && creation.mode != Mode::get);

  const RequestResult result = co_await sync.destination.join();
  if (!result.abort_reason.empty()) throw UploadAborted(result.abort_reason, true);
  if (!result.is_accepted()) fail_to_join(sync, result);
  record_remote_id(sync);
  if (lookup.placement) {
    sync.ledger.record(lookup.placement->ledger_values());
  } else if (!sync.options.placement.is_met_by(
                 Placement::recorded_in(sync.state()).value_or(Placement()))) {
    throw Error(ErrorKind::io,
                concat(sync.server.name, " has it already, and does not say in which project (",
                       lookup.result.reason,
                       "); upload it without --project and --workspace to add to it where it is"));
  }
  // A run that this ledger's own lost request created is no sign of a peer at work.
  RemoteLease::account_for(sync, stamp, was_in_doubt ? StampAge::unknown : age);
  if (!sync.state().is_registered())
    sync.ledger.record(
        {{ledger_key::registration, is_ours ? registered_by_us : registered_by_another}});
}

}  // namespace

Task<bool> create_or_join(const SyncContext& sync, RemoteLease& lease, const RunLookup& lookup,
                          RegistrationOptions options) {
  const bool was_registered = sync.state().is_registered();
  // A run that has vanished is created again only on request, and only from a copy that has it all.
  const bool may_recreate = sync.options.verifies && lookup.result.says_absent() &&
                            sync.experiment.omitted_records() == 0;
  const bool mode_allows = sync.experiment.creation().mode != Mode::get || sync.options.joins;
  const bool may_create =
      was_registered ? may_recreate : !lookup.result.is_accepted() && mode_allows;
  const Placement placement = placement_for_new(sync.experiment, sync.server, sync.options);
  bool is_new = false;
  if (may_create) is_new = co_await try_to_create(sync, placement, options.is_offline);
  Duration vacant_at = sync.network().now();
  if (is_new) {
    if (was_registered) forget_everything(sync);
    record_remote_id(sync);
    LedgerValues values = placement.ledger_values();
    values[ledger_key::registration] = registered_by_us;
    sync.ledger.record(values);
  } else {
    const UploaderStamp stamp = co_await lease.await_vacancy(sync, options.wait);
    vacant_at = sync.network().now();
    const StampAge age = may_create ? StampAge::just_appeared : StampAge::unknown;
    co_await join_run(sync, lookup, stamp, age);
  }
  sync.report.web_address = sync.destination.info().web_address;
  if (const std::string& notice = sync.destination.info().notice; !notice.empty())
    sync.report.notes.push_back(concat(sync.server.name, " says: ", notice));
  if (options.following == Following::yes) {
    const auto run = is_new ? RemoteLease::Run::just_created : RemoteLease::Run::joined;
    co_await lease.begin_following(sync, vacant_at, run);
  } else {
    co_await lease.take(sync, Following::no);
  }
  if (is_new && options.is_offline && !sync.server.offline_flag.empty())
    co_await sync.send_other(sync.server.offline_flag, true);
  co_return is_new;
}

}  // namespace waypost::uploader
