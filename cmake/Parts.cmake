# How every part, program and test is compiled.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_program(MILLRACE_CCACHE ccache)
if(MILLRACE_CCACHE)
  # Relative paths let clones in different folders share one cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1 ${MILLRACE_CCACHE})
endif()
find_program(MILLRACE_MOLD mold)
if(MILLRACE_MOLD)
  add_link_options(-fuse-ld=mold)
endif()

# Designated initializers may leave out fields that have defaults.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)
if(MILLRACE_WERROR)
  add_compile_options(-Werror)
endif()
if(MILLRACE_SANITIZE)
  # RocksDB is built without the type information that the vptr check needs.
  add_compile_options(-fsanitize=${MILLRACE_SANITIZE} -fno-sanitize=vptr -fno-sanitize-recover=all -g1)
  # With the null checks, g++ cannot evaluate Abseil's constant expressions. Abseil's own checks would change the layout
  # of its hash tables, which its library was built without.
  add_compile_options(-fno-sanitize=null,nonnull-attribute,returns-nonnull-attribute -DNDEBUG_SANITIZER)
  add_link_options(-fsanitize=${MILLRACE_SANITIZE})
endif()

if(MILLRACE_TESTS)
  add_library(empty_main OBJECT ${PROJECT_SOURCE_DIR}/tests/layout/empty_main.cc)
endif()

# What `make tuned` adds for the parts that records pass through.
if(MILLRACE_PROFILE STREQUAL "generate")
  set(MILLRACE_TUNING -fprofile-generate)
  add_link_options(-fprofile-generate)
elseif(MILLRACE_PROFILE STREQUAL "use")
  # Code that the training did not reach is still compiled for speed. Threads share the counters, which so may disagree.
  # The plain build has given its warnings, and those of this one would depend on the training.
  set(MILLRACE_TUNING -fprofile-use -fprofile-partial-training -fprofile-correction -flto -w)
  # By default too few of the small functions on a record's path count as hot, and they stay calls.
  add_link_options(-flto=auto -w --param=hot-bb-count-ws-permille=999 --param=inline-unit-growth=100)
endif()
if(MILLRACE_PROFILE AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  # Otherwise g++ clears a record with `rep stos`, which takes longer to start than plain stores take to finish.
  list(APPEND MILLRACE_TUNING -mstringop-strategy=libcall)
endif()

# millrace_part(NAME [HOT] [FLAT] FOLDERS ... USES ... HIDES ...) makes the library millrace_NAME of every source under
# FOLDERS. Its headers may show what it USES, not what it HIDES. Only HOT parts, which records pass through, are
# worth the compile time of full optimisation. FLAT leaves out the sub-folders, for parts that build on this one.
function(millrace_part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "HOT;FLAT" "" "FOLDERS;USES;HIDES")
  list(TRANSFORM part_FOLDERS APPEND /*.cc)
  if(part_FLAT)
    file(GLOB sources CONFIGURE_DEPENDS ${part_FOLDERS})
  else()
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${part_FOLDERS})
  endif()
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  # A sub-folder that is a part of its own has been declared before.
  get_property(taken GLOBAL PROPERTY MILLRACE_SOURCES)
  list(REMOVE_ITEM sources ${taken})
  set_property(GLOBAL APPEND PROPERTY MILLRACE_SOURCES ${sources})
  add_library(millrace_${name} STATIC ${sources})
  target_link_libraries(millrace_${name} PUBLIC Threads::Threads ${part_USES} PRIVATE ${part_HIDES})
  if(MILLRACE_SANITIZE)
    target_compile_options(millrace_${name} PRIVATE -O0)
  elseif(NOT CMAKE_BUILD_TYPE)
    target_compile_options(millrace_${name} PRIVATE $<IF:$<BOOL:${part_HOT}>,-O2,-O1>)
    # Copying two words as one vector stalls the processor when they have just been written one by one.
    target_compile_options(millrace_${name} PRIVATE $<$<BOOL:${part_HOT}>:-fno-tree-slp-vectorize>)
    if(part_HOT AND MILLRACE_PROFILE)
      target_compile_options(millrace_${name} PRIVATE ${MILLRACE_TUNING})
      # A profile names a local function by the path of its file, which ccache would make relative in one stage only.
      list(FILTER CMAKE_CXX_COMPILER_LAUNCHER EXCLUDE REGEX "^CCACHE_BASEDIR=")
      set_target_properties(millrace_${name} PROPERTIES CXX_COMPILER_LAUNCHER "${CMAKE_CXX_COMPILER_LAUNCHER}")
    endif()
    # Abseil's assertions hash a key again at each lookup.
    target_compile_definitions(millrace_${name} PRIVATE $<$<BOOL:${part_HOT}>:NDEBUG>)
  endif()
  if(MILLRACE_TESTS)
    # A static library may call anything. Linking all of it into a program shows that it calls only what it may.
    add_executable(layer-${name} $<TARGET_OBJECTS:empty_main>)
    target_link_libraries(layer-${name} PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,millrace_${name}>)
    set_target_properties(layer-${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY layers)
  endif()
endfunction()

function(millrace_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()
