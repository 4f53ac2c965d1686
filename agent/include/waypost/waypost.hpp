// Waypost's C++ API. Include this header, and link the CMake target `waypost::agent`:
//
//   auto run = waypost::start({.project = "lm", .key = key});
//   run.log({{"loss", loss}, {"lr", lr}}, step);
//
// run.hpp has `start` and the calls that log, options.hpp the options of `start`, and reader.hpp
// reads an experiment back. docs/reference/resuming.md gives the rules that span several calls.
#pragma once

#include <waypost/artifacts.hpp>
#include <waypost/error.hpp>
#include <waypost/options.hpp>
#include <waypost/reader.hpp>
#include <waypost/rich_data.hpp>
#include <waypost/run.hpp>
#include <waypost/types.hpp>
#include <waypost/value.hpp>
