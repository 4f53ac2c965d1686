#pragma once

// All of Waypost's logging API:
//
//   auto run = waypost::start({.project = "lm", .key = key});
//   run.log({{"loss", loss}, {"lr", lr}}, step);

#include <waypost/error.hpp>
#include <waypost/options.hpp>
#include <waypost/reader.hpp>
#include <waypost/run.hpp>
#include <waypost/types.hpp>
#include <waypost/value.hpp>
