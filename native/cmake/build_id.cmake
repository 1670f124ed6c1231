# Hashes the native source into OUTPUT. onnx_light/runtime/build.py computes the same hash.
set(folders bindings cmake core graph kernels plan simd)
list(TRANSFORM folders REPLACE ".+" "${SOURCE_DIR}/\\0/*")
file(GLOB_RECURSE files RELATIVE ${SOURCE_DIR} ${folders})
list(FILTER files INCLUDE REGEX "/[^./][^/]*\\.(cpp|h|inc|cmake)$")
list(APPEND files CMakeLists.txt)
list(SORT files)

set(listing "")
# The same with the headers of kernels that each file includes, for runtime/kernel_source.py.
set(detailed "")
foreach(name IN LISTS files)
  file(SHA256 ${SOURCE_DIR}/${name} digest)
  string(APPEND listing "${name} ${digest}\n")
  file(STRINGS ${SOURCE_DIR}/${name} headers REGEX "^#include \"kernels/")
  list(TRANSFORM headers REPLACE "^#include \"([^\"]+)\".*" " \\1")
  string(APPEND detailed "${name} ${digest}" ${headers} "\n")
endforeach()
string(SHA256 digest "${listing}")
string(SUBSTRING ${digest} 0 16 id)

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
namespace onnx_light {
const char* build_id() { return "@id@"; }
const char* source_listing() { return R"(@detailed@)"; }
}
]] @ONLY)
