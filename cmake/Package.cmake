# Tells tools/package what the library is made of.

# Appends `target`, and the static libraries of ours that it links, to the list `found`.
function(millrace_static_closure target found)
  list(APPEND ${found} ${target})
  get_target_property(linked ${target} LINK_LIBRARIES)
  list(FILTER linked INCLUDE REGEX "^millrace_")
  foreach(part IN LISTS linked)
    if(NOT part IN_LIST ${found})
      millrace_static_closure(${part} ${found})
    endif()
  endforeach()
  set(${found} ${${found}} PARENT_SCOPE)
endfunction()

millrace_static_closure(millrace_library parts)
list(APPEND parts RocksDB::rocksdb)
list(TRANSFORM parts REPLACE ".+" "'$<TARGET_FILE:\\0>'")
list(JOIN parts " " parts)
file(GENERATE OUTPUT package-inputs.sh CONTENT "VERSION=${PROJECT_VERSION}
PARTS=(${parts})
ALLOCATOR='$<TARGET_OBJECTS:millrace_allocator>'
")

include(CMakePackageConfigHelpers)
write_basic_package_version_file(millrace-config-version.cmake COMPATIBILITY SameMinorVersion)
