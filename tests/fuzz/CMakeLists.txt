# The libFuzzer programs, which `make fuzz` builds with clang. Only the parsers are compiled here. What they call comes
# from the libraries of the ordinary build, in MILLRACE_BUILD.
cmake_minimum_required(VERSION 3.25)
project(MillraceFuzzers LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)
include(${root}/cmake/Dependencies.cmake)
include_directories(${root})

# The ordinary build gives the warnings. Abseil's own checks would change the layout of its hash tables.
add_compile_options(-w -gline-tables-only -DNDEBUG_SANITIZER)
add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(hot worker/value/*.cc worker/expr/*.cc worker/serde/*.cc)
set(others common/api/*.cc common/base/text.cc common/base/units.cc worker/frontend/manifest/*.cc worker/engine/payload.cc
  worker/engine/progress.cc worker/assignment/control_record.cc worker/server/query_wire.cc state-backup/manifest.cc
  worker/cli/commands/json_lines.cc worker/cli/commands/kcat_lines.cc worker/cli/commands/line_diff.cc)
foreach(group hot others)
  list(TRANSFORM ${group} PREPEND ${root})
  file(GLOB_RECURSE ${group} CONFIGURE_DEPENDS ${${group}})
endforeach()
set_source_files_properties(${hot} PROPERTIES COMPILE_OPTIONS -O1)
# Clang 16 crashes on the attribute that Protobuf's headers put before some calls.
file(GLOB protobuf ${root}worker/serde/protobuf/*.cc)
set_source_files_properties(${protobuf} protobuf.cc PROPERTIES COMPILE_DEFINITIONS PROTOBUF_NO_INLINE_CALL)

# The linker takes a symbol from the first library that has it, so the instrumented code wins.
add_library(parsers STATIC ${hot} ${others})
set(ordinary engine processors plan state store_buffer store_engines schema backup http base)
list(TRANSFORM ordinary REPLACE ".+" "${MILLRACE_BUILD}/libmillrace_\\0.a")
list(JOIN ordinary , ordinary)
set(libraries fmt::fmt spdlog::spdlog yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json simdjson::simdjson re2::re2
  absl::time absl::strings absl::flat_hash_map PkgConfig::icu PkgConfig::mpdec PkgConfig::xxhash cpprest OpenSSL::SSL
  OpenSSL::Crypto protobuf::libprotobuf)
target_link_libraries(parsers PRIVATE ${libraries})

foreach(target cel manifest record decimal avro json_schema protobuf control snapshot envelope lines)
  add_executable(fuzz-${target} ${target}.cc)
  target_link_libraries(fuzz-${target} PRIVATE "$<LINK_GROUP:RESCAN,parsers,${ordinary}>" ${libraries})
endforeach()

# What the built-in client reads from brokers. The codecs' own libraries are not instrumented.
set(wire batch_builder batch_format batch_reader codec committed_batches fetch_messages greeting metadata
  produce_messages protocol sasl)
list(TRANSFORM wire REPLACE ".+" "${root}common/kafka/wire/\\0.cc")
add_library(wire_parsers STATIC ${wire})
target_compile_options(wire_parsers PRIVATE -O1)
set(ordinary wire kafka identity http api base)
list(TRANSFORM ordinary REPLACE ".+" "${MILLRACE_BUILD}/libmillrace_\\0.a")
list(JOIN ordinary , ordinary)
list(APPEND libraries PkgConfig::rdkafka PkgConfig::kerberos ${MILLRACE_SASL_GSSAPI} AWS::aws-checksums PkgConfig::lz4
  PkgConfig::zstd Snappy::snappy ZLIB::ZLIB)
target_link_libraries(wire_parsers PRIVATE ${libraries})

foreach(target batches responses)
  add_executable(fuzz-${target} ${target}.cc)
  target_link_libraries(fuzz-${target} PRIVATE "$<LINK_GROUP:RESCAN,wire_parsers,${ordinary}>" ${libraries})
endforeach()
