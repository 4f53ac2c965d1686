// The text of an uploader's stamp, and the decisions that follow from seeing one.

#include "uploader/sync/lease_rules.hpp"

#include <catch2/catch_test_macros.hpp>

#include "tests/uploader/stored_experiment.hpp"

namespace waypost::test {
namespace {

using uploader::LedgerValues;
using uploader::parse_stamp;
using uploader::UploaderStamp;
namespace ledger_key = uploader::ledger_key;

/// The time of these tests is 10,000,000.
constexpr std::int64_t stamp_test_now = 10'000'000;

}  // namespace

TEST_CASE("a stamp reads back as it was written, and any other text promises nothing", "[unit]") {
  for (const auto& [text, understood] : {std::pair("t/1/2/3/w/4/b=6/a=5", "t/1/2/3/w/4/b=6/a=5"),
                                         {"t/1/-1/3/w/4", "t/1/-1/3/w/4"},
                                         {"t/1/2/3/nonce", "t/1/2/3/nonce/0"},
                                         {"t/1/2/-3/w/4/7/a=x/b=6", "t/1/2/0/w/4/b=6"},
                                         {"t/1/2", "t/1/-1/0//0"},
                                         {"t/1/2/soon/w/4", "t/1/-1/0//0"},
                                         {"edited by hand", "edited by hand/0/-1/0//0"}}) {
    CHECK(format_stamp(parse_stamp(text)) == understood);
  }
  CHECK(!parse_stamp("").is_following());
}

TEST_CASE("a stamp with many attempts lists the latest, within 1,000 characters", "[unit]") {
  UploaderStamp stamp{.token = std::string(32, 't')};
  for (int attempt = 100; attempt < 200; ++attempt)
    stamp.delivered[store::concat(attempt, "-t0-0123456789ab")] = 5;
  const std::string text = format_stamp(stamp);
  CHECK(text.size() < 1000);
  CHECK(parse_stamp(text).delivered.contains("199-t0-0123456789ab"));
}

TEST_CASE("only a follower's fresh stamp on another copy claims the lease", "[unit]") {
  using enum uploader::StampAuthor;
  const UploaderStamp own{.token = "t", .writer = "me"};
  const uploader::LedgerState ledger =
      ledger_of_values({{ledger_key::own_stamp, "t/1/-1/9999999/killed/1"},
                        {ledger_key::seen_stamp, "t/1/2/9999999/seen/1"}});
  for (const auto& [text, is_claimed, author] : {std::tuple("", false, nobody_new),
                                                 {"t/1/2/9999999/seen/1", false, nobody_new},
                                                 {"t/1/-1/9999999/me/1", false, self},
                                                 {"t/1/-1/9999999/you/1", true, peer},
                                                 {"t/1/-1/9400000/you/1", true, peer},
                                                 {"t/1/-1/9399999/you/1", false, peer},
                                                 {"t/1/2/9999999/you/1", false, peer},
                                                 {"t/1/-1/9999999/killed/1", false, peer},
                                                 {"u/1/-1/9999999/you/1", false, unrelated}}) {
    CAPTURE(text);
    CHECK(is_claimed_by_peer(parse_stamp(text), own, ledger, stamp_test_now) == is_claimed);
    CHECK(author_of(parse_stamp(text), own, ledger) == author);
  }
}

TEST_CASE("an unknown stamp raises the watermarks, and makes the metadata due", "[unit]") {
  using namespace ledger_key;
  using enum uploader::StampAge;
  const uploader::LedgerState ledger = ledger_of_values({{merged_stamp, "known"},
                                                         {last_trained_at, "50"},
                                                         {peer_watermark, "60"},
                                                         {"detail value Name", "hash"},
                                                         {"file id", "acknowledged"}});
  CHECK(changes_after_seeing(parse_stamp("known"), just_appeared, ledger, stamp_test_now) ==
        LedgerValues{{seen_stamp, "known"}});
  for (const auto& [text, age, trained, watermark, is_recent] :
       {std::tuple("t/10/20/1/w/1", unknown, "50", "60", false),
        {"t/70/80/1/w/1", unknown, "70", "80", false},
        {"t/70/80/1/w/1", just_appeared, "70", "80", true},
        {"t/70/80/9999999/w/1", unknown, "70", "80", true},
        {"t/70/-1/1/w/1", unknown, "70", "13600000", false},
        {"", unknown, "50", "13600000", false}}) {
    LedgerValues expected{{seen_stamp, text},
                          {last_trained_at, trained},
                          {peer_watermark, watermark},
                          {"detail value Name", ""}};
    if (is_recent) expected[peer_sent_recently] = "yes";
    CHECK(changes_after_seeing(parse_stamp(text), age, ledger, stamp_test_now) == expected);
  }
}

TEST_CASE("a stamp vouches for records up to the one that it names", "[unit]") {
  for (const auto& [last, count] : {std::pair(0, 0U), {3, 2U}, {9, 4U}}) {
    const std::string attempt = StoredExperiment::attempt_id(1);
    const UploaderStamp stamp = parse_stamp(store::concat("t/1/2/3/w/4/", attempt, "=", last));
    CHECK(delivered_by(stamp, loss_records({2, 5})).at({"loss", ""}).at(attempt).count() == count);
  }
}

TEST_CASE("the next stamp covers what peers sent, unless its writer follows the run", "[unit]") {
  using namespace ledger_key;
  const uploader::LedgerState ledger = ledger_of_values({{last_trained_at, "5"},
                                                         {own_watermark, "6"},
                                                         {peer_watermark, "7"},
                                                         {generation, "100"},
                                                         {seen_stamp, "earlier"}});
  const UploaderStamp own{.token = "t", .writer = "me", .serial = 1};
  CHECK(next_stamp(own, uploader::Following::yes, ledger, 90).text == "t/5/-1/90/me/2");
  const UploaderStamp last = next_stamp(own, uploader::Following::no, ledger, 90);
  // The generation rises although the clock is behind it.
  CHECK(changes_before_stamping(last, ledger) ==
        LedgerValues{{own_stamp, "t/5/7/90/me/2"}, {merged_stamp, "earlier"}, {generation, "101"}});
}

}  // namespace waypost::test
