# shellcheck shell=bash
# How each library is cross-built, with the functions of libraries.sh. A recipe starts in an empty folder.

build_zlib() {
  enter zlib
  archive z "" ./*.c
  cp zlib.h zconf.h "$PREFIX/include"
}

build_openssl() {
  enter openssl
  # Its default folder for settings would be one that any user of a Windows machine may create.
  ./Configure mingw64 no-shared no-module no-tests no-legacy no-autoload-config --prefix="$PREFIX" --libdir=lib \
    --openssldir='C:/Program Files/Common Files/SSL' --cross-compile-prefix="$TARGET-" CC=gcc-posix CFLAGS='-O2 -w'
  make -j "$JOBS" build_libs
  make install_dev
  describe libcrypto 3.0 "-lcrypto -lcrypt32 -lgdi32 -lws2_32"
}

build_abseil() {
  enter abseil
  with_cmake -DABSL_PROPAGATE_CXX_STD=ON
}

build_protobuf() {
  enter protobuf
  with_cmake -Dprotobuf_BUILD_TESTS=OFF -Dprotobuf_BUILD_PROTOC_BINARIES=OFF -Dprotobuf_WITH_ZLIB=OFF
}

build_re2() {
  enter re2
  # Its generators need the Python that has Debian's six.
  PATH=/usr/bin:/bin make REBUILD_TABLES=1 re2/{perl_groups,unicode_casefold,unicode_groups}.cc
  with_cmake -DRE2_BUILD_TESTING=OFF
  describe re2 9 -lre2
}

build_grpc() {
  enter grpc
  mkdir -p third_party/{envoy-api/envoy,googleapis/google,opencensus-proto/src,xds/xds} # Or it would download them.
  configure -DCMAKE_PROJECT_grpc_INCLUDE="$HERE/lean_grpc.cmake" -DgRPC_{ABSL,PROTOBUF,RE2,SSL,ZLIB}_PROVIDER=package \
    -DProtobuf_PROTOC_LIBRARY=unused -DgRPC_CARES_PROVIDER=none -DgRPC_INSTALL=OFF -DgRPC_BUILD_{CSHARP_EXT,GRPC_{CPP,CSHARP,NODE,OBJECTIVE_C,PHP,PYTHON,RUBY}_PLUGIN}=OFF
  ninja -C out -j "$JOBS" grpc++ grpc++_reflection
  cp out/lib*.a "$PREFIX/lib"
  cp -r include/* "$PREFIX/include"
  local abseil
  abseil=$(basename -s .a "$PREFIX"/lib/libabsl_*.a | sed 's/^lib/-l/' | paste -sd' ')
  describe grpc++ 1.51 "-lgrpc++ -lgrpc -lgpr -lupb -laddress_sorting -lprotobuf -lre2 $abseil -lssl -lcrypto -lz -lbcrypt -lcrypt32 -ldbghelp -lws2_32"
}

build_fmt() {
  enter fmtlib
  with_cmake -DFMT_DOC=OFF -DFMT_TEST=OFF
}

build_spdlog() {
  enter spdlog
  with_cmake -DSPDLOG_FMT_EXTERNAL=ON -DSPDLOG_BUILD_EXAMPLE=OFF -DSPDLOG_BUILD_TESTS=OFF
}

build_boost() {
  enter boost1.74
  cp -r libs/*/include/boost libs/numeric/*/include/boost "$PREFIX/include"
  archive boost_filesystem "-I$PREFIX/include -DBOOST_FILESYSTEM_SOURCE" libs/filesystem/src/*.cpp
  install -D -m 644 -t "$PREFIX/lib/cmake/Boost" "$HERE/BoostConfig.cmake"
}

build_googletest() {
  enter googletest
  with_cmake -DCMAKE_CXX_FLAGS_RELEASE=-w
}

build_zstd() {
  enter libzstd
  archive zstd "" lib/{common,compress,decompress}/*.c
  cp lib/zstd{,_errors}.h "$PREFIX/include"
  describe libzstd 1.5 -lzstd
}

build_sqlite() {
  enter sqlite3
  ./configure --disable-tcl
  make sqlite3.c
  archive sqlite3 "$(printf -- '-DSQLITE_%s ' ENABLE_{COLUMN_METADATA,FTS4,FTS5,MATH_FUNCTIONS,RTREE} MAX_VARIABLE_NUMBER=250000)" sqlite3.c
  cp sqlite3.h "$PREFIX/include"
}

# For the demo under Wine, where a Linux program would not see our locks.
build_sqlite_shell() {
  enter sqlite3
  ./configure --disable-tcl
  make shell.c
  "$TARGET-gcc-posix" -w -static -I"$PREFIX/include" shell.c -L"$PREFIX/lib" -lsqlite3 -o "$PREFIX/bin/sqlite3.exe"
}

# A DLL, since libpg_query has many of the same names.
build_libpq() {
  enter postgresql-15
  ./configure --host="$TARGET" --prefix="$PREFIX" --with-ssl=openssl --without-zlib --with-system-tzdata=. CC="$TARGET-gcc-posix" \
    CFLAGS='-O2 -w' CPPFLAGS="-I$PREFIX/include" LDFLAGS="-L$PREFIX/lib -static-libgcc -s" LIBS='-lws2_32 -lgdi32 -lcrypt32'
  make -C src/interfaces/libpq -j "$JOBS" LDFLAGS_SL='-lssl -lcrypto -lcrypt32 -lgdi32' all-lib
  cp src/interfaces/libpq/libpq.dll "$PREFIX/bin"
  cp src/interfaces/libpq/libpq.a "$PREFIX/lib"
  cp src/interfaces/libpq/libpq-fe.h src/include/{postgres_ext,pg_config_ext}.h "$PREFIX/include"
}

# Debian 12's is older than its support for Windows.
build_pg_query() {
  enter libpg-query trixie
  archive pg_query "-I. -Ivendor -Isrc/include -Isrc/postgres/include -Isrc/postgres/include/port/win32 -fno-strict-aliasing -fwrapv" \
    src/*.c src/postgres/*.c vendor/*/*.c protobuf/pg_query.pb-c.c
  install -D -t "$PREFIX/include" pg_query.h
  install -D -t "$PREFIX/include/pg_query" protobuf/pg_query.pb-c.h
  install -D -t "$PREFIX/include/protobuf-c" vendor/protobuf-c/protobuf-c.h
}

# Only its code pages, which are a sixth of its data.
build_icu() {
  enter icu
  archive icuuc "-Isource/common -DU_COMMON_IMPLEMENTATION -DU_STATIC_IMPLEMENTATION" source/common/*.cpp
  icupkg --list source/data/in/icudt72l.dat | grep -v -e '\.cnv$' -e cnvalias >unwanted.txt
  icupkg --ignore-deps --remove unwanted.txt source/data/in/icudt72l.dat icudt72l.dat
  genccode --assembly gcc-mingw64 --entrypoint icudt72 icudt72l.dat
  archive icudata "" icudt72l_dat.[sS]
  cp -r source/common/unicode "$PREFIX/include"
}

build_rdkafka() {
  enter librdkafka
  with_cmake -DRDKAFKA_BUILD_STATIC=ON -DRDKAFKA_BUILD_{EXAMPLES,TESTS}=OFF -DWITH_{CURL,PLUGINS}=OFF -DENABLE_LZ4_EXT=OFF \
    -DWITH_{SSL,ZLIB,ZSTD}=ON
  describe rdkafka 2.0 "-lrdkafka -lzstd -lz -lssl -lcrypto -lsecur32 -lcrypt32 -lws2_32" -DLIBRDKAFKA_STATICLIB
}

build_prometheus() {
  enter prometheus-cpp
  with_cmake -DENABLE_{COMPRESSION,PULL,PUSH,TESTING}=OFF -DUSE_THIRDPARTY_LIBRARIES=OFF
}

build_headers() {
  (enter cli11 && cp -r include/CLI "$PREFIX/include")
  (enter toml11 && cp -r toml toml.hpp "$PREFIX/include")
  (enter rapidjson && cp -r include/rapidjson "$PREFIX/include")
  (enter xxhash && cp xxhash.h "$PREFIX/include")
  (enter tao-pegtl && with_cmake -DPEGTL_BUILD_{EXAMPLES,TESTS}=OFF)
  (enter cpp-httplib && cp httplib.h "$PREFIX/include")
}
