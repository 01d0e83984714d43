#pragma once

#include <string>
#include <string_view>

#include "common/api/problem.h"
#include "common/api/spec_types.h"

// Reads a StreamApp, checks it and fills in its defaults. common/api/fields/spec.py defines its fields.
namespace millrace::spec {

inline constexpr std::string_view kApiVersion = "millrace.dev/v1alpha1";
inline constexpr std::string_view kKind = "StreamApp";

struct ParseOptions {
  bool needs_kafka = true;     // Whether spec.kafka.bootstrapServers must be there.
  bool needs_topology = true;  // Likewise spec.topology or spec.image; not so for a program that has its own.
};

struct Parsed {
  StreamApp app;  // Fit to run only when there are no problems; otherwise it holds what could be read.
  Problems problems;
};

// Reads the one StreamApp in a YAML or JSON text, passing over documents of other kinds. Bad input never throws.
Parsed parse_manifest(std::string_view text, const std::string& file, const ParseOptions& options = {});

// The same for a file; "-" is standard input. A file that cannot be read is a problem.
Parsed load_manifest(const std::string& file, const ParseOptions& options = {});

// The same for an object as the API server sends it. Its status and its other metadata are passed over.
Parsed parse_api_object(std::string_view json);

}  // namespace millrace::spec
