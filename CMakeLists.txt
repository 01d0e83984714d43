cmake_minimum_required(VERSION 3.25)
project(Millrace VERSION 0.1.0 LANGUAGES CXX)

option(MILLRACE_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(MILLRACE_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
option(MILLRACE_STEP_COUNTERS "Count each step's records; turn it off only to measure what that costs" ON)
set(MILLRACE_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")
set(MILLRACE_PROFILE "" CACHE STRING "A stage of `make tuned`: generate or use")

include(cmake/Dependencies.cmake)
include(cmake/Parts.cmake)

# The layers, from the bottom up. docs/architecture.md says what each is for.
millrace_part(base FOLDERS common/base
  USES fmt::fmt
  HIDES spdlog::spdlog nlohmann_json::nlohmann_json prometheus-cpp::core absl::time)
target_include_directories(millrace_base PUBLIC ${PROJECT_SOURCE_DIR} include)
millrace_part(api FOLDERS common/api USES millrace_base HIDES yaml-cpp::yaml-cpp nlohmann_json::nlohmann_json re2::re2)
millrace_part(http FOLDERS common/http USES millrace_base HIDES httplib::httplib cpprest OpenSSL::SSL OpenSSL::Crypto)
millrace_part(identity FOLDERS common/identity
  USES millrace_http
  HIDES nlohmann_json::nlohmann_json absl::strings OpenSSL::Crypto PkgConfig::kerberos ${MILLRACE_SASL_GSSAPI})
millrace_part(kafka FLAT FOLDERS common/kafka USES millrace_api millrace_identity HIDES PkgConfig::rdkafka)
millrace_part(wire HOT FOLDERS common/kafka/wire
  USES millrace_kafka
  HIDES OpenSSL::SSL OpenSSL::Crypto PkgConfig::kerberos absl::strings
    AWS::aws-checksums PkgConfig::lz4 PkgConfig::xxhash PkgConfig::zstd Snappy::snappy ZLIB::ZLIB)
millrace_part(backup FOLDERS state-backup
  USES millrace_api millrace_identity
  HIDES aws-cpp-sdk-s3 aws-cpp-sdk-core Azure::azure-storage-blobs Azure::azure-identity nlohmann_json::nlohmann_json
    PkgConfig::curl PkgConfig::xxhash)

millrace_part(value HOT FOLDERS worker/value
  USES millrace_base
  HIDES simdjson::simdjson absl::time absl::strings PkgConfig::icu PkgConfig::mpdec)
millrace_part(expr HOT FOLDERS worker/expr
  USES millrace_value
  HIDES re2::re2 absl::time absl::strings absl::inlined_vector PkgConfig::icu OpenSSL::Crypto)

millrace_part(serde_base HOT FOLDERS worker/serde/base USES millrace_value)
millrace_part(plain HOT FOLDERS worker/serde/plain USES millrace_serde_base)
millrace_part(connect HOT FOLDERS worker/serde/connect USES millrace_value HIDES absl::strings)
millrace_part(registry HOT FOLDERS worker/serde/registry USES millrace_serde_base millrace_identity HIDES absl::strings)
millrace_part(avro HOT FOLDERS worker/serde/avro USES millrace_registry millrace_connect HIDES absl::strings)
millrace_part(json_schema HOT FOLDERS worker/serde/json_schema
  USES millrace_registry millrace_connect
  HIDES millrace_plain nlohmann_json::nlohmann_json re2::re2 absl::strings)
millrace_part(protobuf HOT FOLDERS worker/serde/protobuf
  USES millrace_registry millrace_connect
  HIDES protobuf::libprotobuf absl::strings absl::time)
millrace_part(serde HOT FOLDERS worker/serde
  USES millrace_plain millrace_registry millrace_connect
  HIDES millrace_avro millrace_json_schema millrace_protobuf absl::strings)

millrace_part(schema HOT FOLDERS worker/state/schema USES millrace_base)
millrace_part(store_engines HOT FOLDERS worker/state/engines
  USES millrace_schema absl::btree absl::hash
  HIDES RocksDB::rocksdb)
millrace_part(store_buffer HOT FOLDERS worker/state/buffer USES millrace_store_engines absl::flat_hash_map absl::btree absl::inlined_vector)
millrace_part(state HOT FOLDERS worker/state USES millrace_store_buffer)

millrace_part(plan HOT FOLDERS worker/plan USES millrace_api millrace_expr millrace_serde millrace_schema)
millrace_part(manifest HOT FOLDERS worker/frontend/manifest USES millrace_plan)
millrace_part(processors HOT FOLDERS worker/engine/processors USES millrace_plan millrace_state HIDES OpenSSL::Crypto)
millrace_part(engine HOT FOLDERS worker/engine USES millrace_processors HIDES ZLIB::ZLIB)
millrace_part(calls HOT FOLDERS worker/calls USES millrace_engine millrace_identity HIDES PkgConfig::curl absl::strings)
millrace_part(testkit HOT FOLDERS worker/testkit USES millrace_engine)
millrace_part(ordering HOT FOLDERS worker/ordering USES millrace_engine)
millrace_part(dsl FOLDERS worker/frontend/dsl include
  USES millrace_engine
  HIDES millrace_protobuf protobuf::libprotobuf absl::strings)

millrace_part(assignment FOLDERS worker/assignment USES millrace_api HIDES nlohmann_json::nlohmann_json)
millrace_part(runtime_config HOT FOLDERS worker/runtime/config USES millrace_assignment millrace_engine millrace_wire)
millrace_part(runtime_status FOLDERS worker/runtime/status USES millrace_runtime_config)
millrace_part(runtime_metrics FOLDERS worker/runtime/metrics USES millrace_runtime_status)
millrace_part(runtime_topics FOLDERS worker/runtime/topics USES millrace_runtime_status)
millrace_part(runtime_group FOLDERS worker/runtime/group USES millrace_runtime_topics)
millrace_part(runtime_fetch HOT FOLDERS worker/runtime/fetch USES millrace_runtime_config)
millrace_part(runtime_commit HOT FOLDERS worker/runtime/commit USES millrace_runtime_topics)
millrace_part(runtime_restore HOT FOLDERS worker/runtime/restore
  USES millrace_runtime_commit millrace_runtime_fetch millrace_backup)
millrace_part(runtime_tasks HOT FOLDERS worker/runtime/tasks USES millrace_runtime_restore millrace_ordering)
millrace_part(runtime_savepoint FOLDERS worker/runtime/savepoint USES millrace_runtime_tasks)
millrace_part(runtime FOLDERS worker/runtime
  USES millrace_runtime_savepoint millrace_runtime_group millrace_runtime_metrics)
millrace_part(admin FOLDERS worker/admin USES millrace_runtime_group millrace_runtime_restore)

millrace_part(server FOLDERS worker/server USES millrace_runtime HIDES millrace_calls nlohmann_json::nlohmann_json)
millrace_part(cli FOLDERS worker/cli
  USES millrace_server millrace_admin millrace_manifest millrace_testkit
  HIDES CLI11::CLI11 nlohmann_json::nlohmann_json)
millrace_part(library FOLDERS worker/library HIDES millrace_dsl millrace_cli)

millrace_part(operator_model FOLDERS operator/model
  USES millrace_api nlohmann_json::nlohmann_json
  HIDES OpenSSL::Crypto)
millrace_part(operator_resources FOLDERS operator/resources USES millrace_operator_model)
millrace_part(operator_decide FOLDERS operator/decide USES millrace_operator_resources)
millrace_part(operator_kube FOLDERS operator/kube USES millrace_operator_model millrace_http HIDES PkgConfig::zstd)
millrace_part(operator_observe FOLDERS operator/observe
  USES millrace_operator_kube millrace_operator_resources millrace_kafka
  HIDES millrace_manifest)
millrace_part(operator_admission FOLDERS operator/admission
  USES millrace_operator_decide millrace_operator_observe
  HIDES OpenSSL::Crypto)
millrace_part(operator FOLDERS operator
  USES millrace_operator_admission millrace_operator_decide millrace_operator_observe)

if(NOT MILLRACE_SANITIZE AND NOT CMAKE_BUILD_TYPE)
  # Records pass through these too.
  set_source_files_properties(common/kafka/consumer.cc common/kafka/librdkafka_clients.cc
    common/base/murmur2.cc common/kafka/producer.cc
    worker/frontend/dsl/datum.cc worker/frontend/dsl/flow.cc PROPERTIES COMPILE_OPTIONS -O2)
  # Only schemas pass through these, which have libprotobuf's large headers.
  set_source_files_properties(worker/serde/protobuf/files.cc worker/serde/protobuf/schema.cc
    PROPERTIES COMPILE_OPTIONS -O0)
endif()
if(NOT MILLRACE_STEP_COUNTERS)
  # Only the files that see the counters are compiled again.
  file(GLOB engine_sources worker/engine/*.cc)
  foreach(source IN LISTS engine_sources)
    file(STRINGS ${source} counts REGEX "^#include \"worker/engine/(processor_node|step_probe)[.]h\"")
    if(counts)
      set_source_files_properties(${source} PROPERTIES COMPILE_DEFINITIONS MILLRACE_NO_STEP_COUNTERS)
    endif()
  endforeach()
endif()
set_source_files_properties(worker/cli/cli.cc operator/main.cc
  PROPERTIES COMPILE_DEFINITIONS MILLRACE_VERSION="${PROJECT_VERSION}")

# What programs built on the library link. It shows them include/millrace, and no other header of ours.
add_library(millrace::millrace ALIAS millrace_library)
target_include_directories(millrace_library PUBLIC include)
target_compile_features(millrace_library INTERFACE cxx_std_20)
if(NOT PROJECT_IS_TOP_LEVEL)
  # The other project's programs are outside this folder, and must load the libraries as ours do.
  target_link_directories(millrace_library INTERFACE ${MILLRACE_LIBRARY_DIR})
  target_link_options(millrace_library INTERFACE LINKER:--disable-new-dtags)
  # It builds only what it links.
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL TRUE)
endif()

# A library must not choose its program's allocator, so this is linked by itself. The sanitizers bring their own.
add_library(millrace_allocator OBJECT worker/allocator.cc)
add_library(millrace::allocator ALIAS millrace_allocator)
if(NOT MILLRACE_SANITIZE)
  target_link_libraries(millrace_allocator PUBLIC PkgConfig::jemalloc)
endif()

millrace_program(millrace worker/cli/main.cc millrace_allocator millrace_cli)
# Under this name the program is kubectl's plugin.
add_custom_command(TARGET millrace POST_BUILD
  COMMAND ${CMAKE_COMMAND} -E create_symlink millrace $<TARGET_FILE_DIR:millrace>/kubectl-millrace)
millrace_program(millrace-operator operator/main.cc millrace_operator CLI11::CLI11)

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()
if(MILLRACE_TESTS)
  enable_testing()
  add_subdirectory(examples/cpp)
  add_subdirectory(tests)
endif()
