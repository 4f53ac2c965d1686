// The rules of uploader/net/retry_rules.hpp, and what Comet's replies add to them. A new rule gets
// a row or a case here.

#include "uploader/net/retry_rules.hpp"

#include <catch2/catch_test_macros.hpp>

#include "tests/uploader/simulated_comet.hpp"
#include "uploader/net/url.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;
using uploader::HttpReply;
using uploader::Repeat;
using uploader::RetryPolicy;
using Outcome = uploader::RequestResult::Outcome;
using PermanentFailure = HttpReply::PermanentFailure;

/// Gives the policy the reply to a try that began and ended at `now`, of a request begun at 0.
bool retries(RetryPolicy& policy, const HttpReply& reply, Duration now,
             Repeat repeat = Repeat::safe, int count = 1) {
  return policy.should_retry(reply, uploader::classify_reply(reply), {repeat, count, 0s, now}, now);
}

}  // namespace

TEST_CASE("a reply decides the outcome, and whether its request is tried again", "[unit]") {
  struct Row {
    HttpReply reply;
    Outcome outcome;
    bool retries_safe;
    bool retries_unsafe;
    bool aborts = false;
  };
  const std::vector<Row> rows{
      {{.status = 200}, Outcome::accepted, false, false},
      {{.status = 204}, Outcome::accepted, false, false},
      {{.status = 302}, Outcome::refused, false, false},
      {{.status = 400}, Outcome::refused, false, false},
      {{.status = 413}, Outcome::refused, false, false},
      {{.status = 408}, Outcome::not_delivered, true, true},
      {{.status = 429}, Outcome::not_delivered, true, true},
      {{.status = 500}, Outcome::unknown, true, false},
      {{.status = 503}, Outcome::unknown, true, false},
      {{.body = "no connection"}, Outcome::not_delivered, true, true},
      {{.may_have_arrived = true, .body = "no reply"}, Outcome::unknown, true, false},
      {{.failure = PermanentFailure::local}, Outcome::refused, false, false},
      {{.failure = PermanentFailure::certificate}, Outcome::not_delivered, false, false, true},
      {{.failure = PermanentFailure::proxy_login}, Outcome::not_delivered, false, false, true}};
  for (const Row& row : rows) {
    CAPTURE(&row - rows.data());
    CHECK(uploader::classify_reply(row.reply).outcome == row.outcome);
    RetryPolicy policy("host", 60s, 1);
    CHECK(retries(policy, row.reply, 0s, Repeat::safe) == row.retries_safe);
    CHECK(retries(policy, row.reply, 0s, Repeat::unsafe) == row.retries_unsafe);
    CHECK((policy.aborted() && policy.aborted()->is_permanent()) == row.aborts);
  }
}

TEST_CASE("the pause doubles from 200 ms to 8 s, and a final answer resets it", "[unit]") {
  RetryPolicy policy("host", 1h, 1);
  const auto check_pause = [&](Duration ceiling) {
    const Duration now = policy.quiet_until();
    REQUIRE(retries(policy, {.status = 503}, now));
    CHECK(policy.quiet_until() - now >= ceiling / 2);
    CHECK(policy.quiet_until() - now <= ceiling);
  };
  for (const int ceiling : {200, 400, 800, 1600, 3200, 6400, 8000, 8000})
    check_pause(Duration(ceiling));
  retries(policy, {.status = 200}, policy.quiet_until());
  check_pause(200ms);
}

TEST_CASE("requests that fail together pause only once", "[unit]") {
  RetryPolicy policy("host", 60s, 1);
  for (int request = 0; request < 8; ++request) retries(policy, {.status = 503}, 0s);
  CHECK(policy.quiet_until() <= 200ms);
}

TEST_CASE("a pause that the server asks for is kept, up to an hour", "[unit]") {
  for (const auto& [asked, kept] : {std::pair<Duration, Duration>(3s, 3s), {5h, 1h}}) {
    RetryPolicy policy("host", 60s, 1);
    retries(policy, {.status = 429, .retry_after = asked}, 0s);
    CHECK(policy.quiet_until() == kept);
    CHECK(policy.aborted().has_value() == (kept > 60s));
    policy.reset(60s);
    CHECK(!policy.aborted());
    policy.begin_request(0s);
    CHECK(policy.aborted().has_value() == (kept > 60s));
  }
}

TEST_CASE("the upload is aborted after the timeout, or after three tries to connect", "[unit]") {
  struct Row {
    HttpReply reply;
    Duration now;
    int count;
    std::string reason;
  };
  for (const Row& row : std::vector<Row>{{{}, 1s, 2, ""},
                                         {{}, 1s, 3, "there is no network to host ()"},
                                         {{.status = 503}, 50s, 9, ""},
                                         {{.status = 503}, 61s, 9, "host keeps failing ()"},
                                         {{.status = 429}, 61s, 9, "host asks to slow down ()"}}) {
    RetryPolicy policy("host", 60s, 1);
    retries(policy, row.reply, 0s);
    retries(policy, row.reply, row.now, Repeat::safe, row.count);
    CHECK((policy.aborted() ? policy.aborted()->what() : "") == row.reason);
    CHECK(!(policy.aborted() && policy.aborted()->is_permanent()));
  }
}

TEST_CASE("a request that alone keeps failing is given up without an abort", "[unit]") {
  RetryPolicy policy("host", 60s, 1);
  CHECK(retries(policy, {.status = 500}, 0s));
  retries(policy, {.status = 200}, 60s);
  CHECK(!retries(policy, {.status = 500}, 61s));
  CHECK(!policy.aborted());
}

TEST_CASE("Comet's error codes and headers refine a reply", "[unit]") {
  struct Row {
    HttpReply reply;
    Outcome outcome;
    bool already_exists = false;
    bool aborts = false;
  };
  const uploader::CometServer server = simulated_server();
  const uploader::Host host = server.host();
  for (const Row& row : std::vector<Row>{
           {{.status = 200, .body = R"({"sdk_error_code": 0})"}, Outcome::accepted},
           {{.status = 200, .body = R"({"sdk_error_code": 1})"}, Outcome::refused},
           {{.status = 200, .body = " <html>"}, Outcome::unknown},
           {{.status = 400, .body = R"({"sdk_error_code": 90999})"}, Outcome::refused, true},
           {{.status = 400, .body = R"({"sdk_error_code": 7000005})"}, Outcome::refused, true},
           {{.status = 400, .body = R"({"sdk_error_code": 90212})"},
            Outcome::not_delivered,
            false,
            true},
           {{.status = 401}, Outcome::not_delivered, false, true}}) {
    CAPTURE(row.reply.status, row.reply.body);
    const uploader::RequestResult result = host.interpret(row.reply);
    CHECK(result.outcome == row.outcome);
    CHECK(result.already_exists == row.already_exists);
    CHECK(result.abort_reason.empty() != row.aborts);
  }
  CHECK(host.interpret({.status = 400, .body = R"({"msg": "not simulated"})"}).reason ==
        "HTTP 400: not [API key]");
  for (const auto& [custom, delay] :
       {std::pair<std::string, Duration>("1.5", 1500ms), {"soon", 3s}, {"-1", 3s}}) {
    const HttpReply reply{
        .status = 429, .retry_after = 3s, .headers = {{"retry-after-custom", custom}}};
    CHECK(host.interpret(reply).retry_after == delay);
  }
}

TEST_CASE("percent coding keeps every byte", "[unit]") {
  for (const auto& [plain, coded] :
       std::vector<std::pair<std::string, std::string>>{{"", ""},
                                                        {"a-._~9", "a-._~9"},
                                                        {"a b/c+%", "a%20b%2Fc%2B%25"},
                                                        {"é", "%C3%A9"},
                                                        {std::string("a\0b", 3), "a%00b"}}) {
    CHECK(uploader::percent_encode(plain) == coded);
    CHECK(uploader::percent_decode(coded) == plain);
  }
  CHECK(uploader::percent_decode("a+%zz%4") == "a+%zz%4");
  CHECK(uploader::percent_decode(std::string_view("%41").substr(0, 0)).empty());
}

}  // namespace waypost::test
