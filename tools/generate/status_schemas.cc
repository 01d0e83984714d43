// Prints the schema of each resource's status, by the file of its CRD. tools/generate/status.py puts them there.
#include <iostream>
#include <nlohmann/json.hpp>

#include "common/api/status.h"

int main() {
  std::cout << nlohmann::json{{"crds/streamapps.yaml", millrace::api::status_schema()},
                              {"crds/streamsnapshots.yaml", millrace::api::stream_snapshot_status_schema()}}
            << '\n';
}
