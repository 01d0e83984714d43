# Finds the libraries that tools/setup installs. CMAKE_PREFIX_PATH names their folder.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
# pkg-config leaves a bare name here, which RocksDB would take for a path when CMake runs again.
unset(lz4_LIBRARIES CACHE)
foreach(package fmt spdlog yaml-cpp nlohmann_json httplib OpenSSL prometheus-cpp simdjson absl re2 RocksDB CLI11)
  find_package(${package} REQUIRED)
endforeach()
find_package(protobuf CONFIG REQUIRED)
find_package(AWSSDK REQUIRED COMPONENTS s3)
find_package(azure-storage-blobs-cpp CONFIG REQUIRED)
find_package(azure-identity-cpp CONFIG REQUIRED)
# These come with librdkafka. SASL's plug-in is linked as a library, so that archives and images get it as they do others.
pkg_check_modules(kerberos REQUIRED IMPORTED_TARGET mit-krb5>=1.22 mit-krb5-gssapi libsasl2)
find_library(MILLRACE_SASL_GSSAPI gssapiv2 PATHS ${kerberos_libsasl2_LIBDIR}/sasl2 NO_DEFAULT_PATH REQUIRED)
pkg_check_modules(curl REQUIRED IMPORTED_TARGET libcurl>=7.87)  # It comes with the object stores' SDKs.
pkg_check_modules(rdkafka REQUIRED IMPORTED_TARGET rdkafka)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)
# The other codecs of record batches come with RocksDB, and their checksum with the AWS SDK.
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
find_package(Snappy CONFIG REQUIRED)
pkg_check_modules(jemalloc REQUIRED IMPORTED_TARGET jemalloc)
pkg_check_modules(mpdec REQUIRED IMPORTED_TARGET libmpdec)
pkg_check_modules(icu REQUIRED IMPORTED_TARGET icu-uc)

# Debian's cpprestsdk must load the same OpenSSL as everything else. An RPATH also covers the libraries that
# libraries load; a RUNPATH, the linker's default, does not.
cmake_path(GET OPENSSL_CRYPTO_LIBRARY PARENT_PATH MILLRACE_LIBRARY_DIR)
link_directories(${MILLRACE_LIBRARY_DIR})
add_link_options(LINKER:--disable-new-dtags LINKER:--as-needed)
