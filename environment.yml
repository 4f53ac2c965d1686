# The private environment that tools/dev builds in. Any change here makes a new one.
channels:
  - conda-forge
dependencies:
  # Toolchain. The sysroot keeps what we build running on RHEL 8.
  - sysroot_linux-64=2.28
  - cxx-compiler=2.0.0
  - gxx=15.3
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  # The tracker
  - cli11=2.7
  - fmt=12.1
  - libboost-headers=1.91
  - libcurl=8.23
  - libsqlite=3.54
  - libzip=1.12
  - nlohmann_json=3.12
  - openssl=3.6
  - pcre2=10.47
  - rapidjson=1.1.0.post20250205
  - xxhash=0.8.3
  - zlib=1.3
  - zstd=1.5.7
  # The Python package, and packaging
  - nanobind=2.12
  - patchelf=0.19
  - scikit-build-core=1.1
  # The viewer draws with the plotly.js that comes in this Python package.
  - plotly=7.1
  # The trainer
  - libhwy=1.4
  - libtorch=2.14.1=cpu_mkl*
  - libutf8proc=2.11
  - mpich=5.0
  - pytorch=2.14.1=cpu_mkl*
  - yaml-cpp=0.8
  # Tests and linters. Clang builds the fuzzers.
  - python=3.13
  - biome=2.4
  - catch2=3.16
  - clang-tools=22.1
  - clangxx=22.1
  - compiler-rt=22.1
  - mypy=1.20
  - numpy=2.5
  - pip=26
  - pytest=9.1
  - pytest-xdist=3.8
  - ruff=0.16
