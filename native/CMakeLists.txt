cmake_minimum_required(VERSION 3.20)
project(onnx_light_native LANGUAGES CXX)

option(ONNX_LIGHT_WERROR "Treat warnings as errors" OFF)
option(ONNX_LIGHT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(ONNX_LIGHT_EMULATE_AVX512 "Compile the 64-byte target with AVX2 instructions, to test it" OFF)
set(ONNX_LIGHT_OPTIMIZE "" CACHE STRING "One optimisation flag for every file, such as -O1")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-DNDEBUG") # Each group of files has its own level.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF) # It would mix instruction sets.

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(.)
# Signed overflow wraps, as it does in ONNX's reference. No flag here changes a rounded result.
add_compile_options(-Wall -Wextra -Wno-psabi -fwrapv -fno-math-errno -fno-trapping-math)
if(CMAKE_CXX_COMPILER_ID MATCHES "Clang")
  # Vector masks are combined with & and |, never with && and ||.
  add_compile_options(-Wno-bitwise-conditional-parentheses -Wno-bitwise-instead-of-logical)
endif()
if(ONNX_LIGHT_WERROR)
  add_compile_options(-Werror)
endif()
if(ONNX_LIGHT_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=address,undefined)
endif()

function(optimize target level)
  if(ONNX_LIGHT_OPTIMIZE)
    set(level ${ONNX_LIGHT_OPTIMIZE})
  endif()
  target_compile_options(${target} PRIVATE ${level})
endfunction()

# CMake counts a precompiled header among a target's objects.
function(objects_of result)
  list(TRANSFORM ARGN REPLACE ".+" "$<FILTER:$<TARGET_OBJECTS:\\0>,EXCLUDE,[.][gp]ch$>")
  set(${result} ${ARGN} PARENT_SCOPE)
endfunction()

file(GLOB_RECURSE plain_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     core/*.cpp graph/*.cpp kernels/*.cpp plan/*.cpp)
set(simd_sources ${plain_sources})
list(FILTER simd_sources INCLUDE REGEX "\\.simd\\.cpp$")
list(FILTER plain_sources EXCLUDE REGEX "\\.simd\\.cpp$")
file(GLOB binding_sources CONFIGURE_DEPENDS bindings/*.cpp)

add_library(bindings OBJECT ${binding_sources})
target_link_libraries(bindings PRIVATE pybind11::module)
set_target_properties(bindings PROPERTIES UNITY_BUILD ON) # pybind11 is slow to parse.
optimize(bindings -O1)

add_library(plain OBJECT ${plain_sources})
target_compile_options(plain PRIVATE -ffp-contract=off)
optimize(plain -O2)
# Parsing these is half the time of a small file. Every file pays for the templates that a
# precompiled header uses, so rarer ones, such as <cmath>, cost more here than they save.
set(common_headers <algorithm> <bit> <cstring> <optional> <string> <string_view> <vector>)
target_precompile_headers(plain PRIVATE ${common_headers})

# Set-up code is mostly the same containers again and again, so its files are compiled in a few
# units. Within one, even private names must differ.
set_target_properties(plain PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
function(compile_together group pattern)
  set(sources ${plain_sources})
  list(FILTER sources INCLUDE REGEX "${pattern}")
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${group})
endfunction()
compile_together(graph "^(graph|plan)/")
compile_together(passes "^kernels/.*(/passes/|fusion\\.cpp$)")
compile_together(inference "^kernels/.*/inference\\.cpp$")

function(add_isa name vector_bytes)
  add_library(${name} OBJECT ${simd_sources})
  target_compile_definitions(${name} PRIVATE OL_ISA=${name} OL_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${name} PRIVATE -ffp-contract=fast ${ARGN})
  optimize(${name} -O3)
endfunction()

add_isa(baseline 16)
target_precompile_headers(baseline PRIVATE ${common_headers}) # For the OL_ONCE parts.
set(wide_objects "")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set(avx2_flags -mavx2 -mfma -mf16c)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    list(APPEND avx2_flags -mno-avx256-split-unaligned-load -mno-avx256-split-unaligned-store)
  endif()
  add_isa(avx2 32 ${avx2_flags})
  if(ONNX_LIGHT_EMULATE_AVX512)
    add_isa(avx512 64 ${avx2_flags})
    set_property(SOURCE core/isa.cpp PROPERTY COMPILE_DEFINITIONS OL_EMULATE_AVX512)
  else()
    add_isa(avx512 64 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl
            -mprefer-vector-width=512)
    target_precompile_headers(avx512 PRIVATE <immintrin.h>)
  endif()
  objects_of(wide_objects avx2 avx512)
endif()

# Runs on every build, and rewrites its file only when the hash has changed.
set(build_id_source ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
add_custom_target(build_id
  COMMAND ${CMAKE_COMMAND} -DSOURCE_DIR=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=${build_id_source}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/build_id.cmake
  BYPRODUCTS ${build_id_source} VERBATIM)

# The order matters. Of an inline function that several objects define, a linker keeps the first
# copy; with the narrowest instruction set first, no caller gets a copy that is wider than itself.
Python_add_library(_native MODULE WITH_SOABI ${build_id_source})
objects_of(narrow_objects bindings plain baseline)
target_link_libraries(_native PRIVATE ${narrow_objects} ${wide_objects} Threads::Threads
                      ${CMAKE_DL_LIBS})
add_dependencies(_native build_id bindings plain baseline)
if(wide_objects)
  add_dependencies(_native avx2 avx512)
  add_custom_command(TARGET _native PRE_LINK
    COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DOBJECTS=${wide_objects}"
            -P ${CMAKE_CURRENT_SOURCE_DIR}/cmake/check_initializers.cmake VERBATIM)
endif()

install(TARGETS _native LIBRARY DESTINATION onnx_light)
