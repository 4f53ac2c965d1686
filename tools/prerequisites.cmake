# Names all that is missing at once, by Debian's packages, before any `find_package` names one.
block()
  set(needed
    libboost-dev boost/crc.hpp
    libpcre2-dev pcre2.h
    libsqlite3-dev sqlite3.h
    libxxhash-dev xxhash.h
    libzstd-dev zstd.h
    nlohmann-json3-dev nlohmann/json.hpp
    rapidjson-dev rapidjson/encodedstream.h
    zlib1g-dev zlib.h)
  if(WAYPOST_COMMAND)
    list(APPEND needed
      libcli11-dev CLI/CLI.hpp
      libcurl4-openssl-dev curl/curl.h
      libfmt-dev fmt/format.h
      libssl-dev openssl/evp.h
      libzip-dev zip.h)
  endif()
  if(WAYPOST_TRAINER)
    list(APPEND needed
      libhwy-dev hwy/highway.h
      libutf8proc-dev utf8proc.h
      libyaml-cpp-dev yaml-cpp/yaml.h)
  endif()
  set(missing)
  while(needed)
    list(POP_FRONT needed package header)
    unset(folder)
    find_path(folder ${header} NO_CACHE)
    if(NOT folder)
      string(APPEND missing " ${package}")
    endif()
  endwhile()
  if(WAYPOST_PYTHON)
    find_package(Python 3.10 QUIET COMPONENTS Interpreter Development.Module)
    if(NOT Python_Development.Module_FOUND)
      string(APPEND missing " python3-dev")
    endif()
  endif()
  if(missing)
    message(FATAL_ERROR "Waypost cannot be built without some libraries. On Debian and Ubuntu:\n"
      "  apt install${missing}\n"
      "Without root, `tools/dev package` makes packages that need none of them.")
  endif()
endblock()
