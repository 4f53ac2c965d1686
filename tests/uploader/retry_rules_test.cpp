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

/// Gives the policy the reply to the latest of `tries`, which ended at `now`.
bool retries(RetryPolicy& policy, const HttpReply& reply, Duration now, uploader::Tries& tries) {
  return policy.should_retry(reply, uploader::classify_reply(reply), tries, now);
}

/// The same for a request's first try, which took no time.
bool retries(RetryPolicy& policy, const HttpReply& reply, Duration now,
             Repeat repeat = Repeat::safe) {
  uploader::Tries tries{.repeat = repeat, .last_began = now};
  return retries(policy, reply, now, tries);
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

TEST_CASE("a wait that the server asks for is no failure, and lasts an hour at most", "[unit]") {
  struct Row {
    HttpReply reply;
    Duration on_its_route;
    Duration on_others;
  };
  for (const Row& row : std::vector<Row>{{{.status = 429, .retry_after = 90s}, 90s, 0s},
                                         {{.status = 429, .retry_after = 5h}, 1h, 0s},
                                         {{.status = 429}, 200ms, 0s},
                                         {{.status = 503, .retry_after = 90s}, 90s, 90s}}) {
    RetryPolicy policy("host", 15s, 1);
    uploader::Tries tries{.route = "points"};
    CHECK(retries(policy, row.reply, 0s, tries));
    CHECK(!policy.aborted());
    policy.reset(15s);
    CHECK(policy.quiet_until("points") == row.on_its_route);
    CHECK(policy.quiet_until("files") == row.on_others);
  }
}

TEST_CASE("a server that asks for waits and takes nothing is given up on after an hour", "[unit]") {
  RetryPolicy policy("host", 60s, 1);
  uploader::Tries tries;
  for (; tries.last_began <= 1h; tries.last_began += 1min) {
    REQUIRE(retries(policy, {.status = 429, .retry_after = 1min}, tries.last_began, tries));
    REQUIRE(!policy.aborted());
  }
  retries(policy, {.status = 429}, tries.last_began, tries);
  CHECK(policy.aborted().value().what() == std::string("host keeps asking to slow down ()"));
}

TEST_CASE("the upload is aborted after the timeout, or after three tries to connect", "[unit]") {
  struct Row {
    HttpReply reply;
    std::vector<Duration> times;
    std::string reason;
  };
  for (const Row& row : std::vector<Row>{{{}, {0s, 1s}, ""},
                                         {{}, {0s, 1s, 2s}, "there is no network to host ()"},
                                         {{.status = 503}, {0s, 50s}, ""},
                                         {{.status = 503}, {0s, 61s}, "host keeps failing ()"}}) {
    RetryPolicy policy("host", 60s, 1);
    uploader::Tries tries;
    for (const Duration now : row.times) retries(policy, row.reply, tries.last_began = now, tries);
    CHECK((policy.aborted() ? policy.aborted()->what() : "") == row.reason);
    CHECK(!(policy.aborted() && policy.aborted()->is_permanent()));
  }
}

TEST_CASE("a request that alone keeps failing is given up without an abort", "[unit]") {
  RetryPolicy policy("host", 60s, 1);
  uploader::Tries tries;
  CHECK(retries(policy, {.status = 500}, 0s, tries));
  retries(policy, {.status = 200}, 60s);
  CHECK(!retries(policy, {.status = 500}, tries.last_began = 61s, tries));
  CHECK(!policy.aborted());
}

TEST_CASE("a file gets four tries, however long each takes", "[unit]") {
  RetryPolicy policy("host", 30s, 1);
  uploader::Tries tries{.moves_file = true};
  for (int count = 1; count <= 4; ++count, tries.last_began += 10min) {
    CHECK(retries(policy, {.may_have_arrived = true}, tries.last_began + 9min, tries) ==
          (count < 4));
    CHECK(policy.aborted().has_value() == (count == 4));
  }
}

TEST_CASE("a refused key gets four tries, and is final only if it never worked", "[unit]") {
  for (const bool has_worked : {false, true}) {
    RetryPolicy policy("host", 0s, 1);
    if (has_worked) retries(policy, {.status = 200}, 0s);
    policy.reset(0s);
    uploader::Tries tries{.repeat = Repeat::unsafe};
    const uploader::RequestResult refusal{.outcome = Outcome::not_delivered, .abort_reason = "key"};
    for (int count = 1; count <= 4; ++count)
      CHECK(policy.should_retry({.status = 401}, refusal, tries, 0s) == (count < 4));
    CHECK(policy.aborted().value().is_permanent() != has_worked);
  }
}

TEST_CASE("an entry of NO_PROXY with a port counts for that port", "[unit]") {
  const std::string entries = "plain, site:8443,.lab:443 ::1,[::2]:8443,[::3]";
  CHECK(uploader::hosts_without_proxy(entries, "https://a:8443/") == "plain,site,::1,::2,::3");
  CHECK(uploader::hosts_without_proxy(entries, "https://a/") == "plain,.lab,::1,::3");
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
  for (const int code : {7000001, 7000012, 7000013, 7000014, 7000015, 7000016, 7000017, 7000018}) {
    for (const long status : {200, 400, 429, 500}) {
      const uploader::RequestResult result =
          host.interpret({.status = status, .body = store::dump({{"sdk_error_code", code}})});
      CHECK((result.outcome == Outcome::refused && result.has_reached_limit));
    }
  }
  CHECK(!host.interpret({.status = 400, .body = R"({"sdk_error_code": 90210})"}).blames_content());
  CHECK(host.interpret({.status = 429}).retry_after == 60s);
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
