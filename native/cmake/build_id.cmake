# Hashes the native source into OUTPUT. onnx_light/runtime/build.py computes the same hash.
set(folders bindings cmake core graph kernels plan simd)
list(TRANSFORM folders REPLACE ".+" "${SOURCE_DIR}/\\0/*")
file(GLOB_RECURSE files RELATIVE ${SOURCE_DIR} ${folders})
list(FILTER files INCLUDE REGEX "/[^./][^/]*\\.(cpp|h|inc|cmake)$")
list(APPEND files CMakeLists.txt)
list(SORT files)

set(listing "")
# The same with each file's role and includes, for onnx_light/runtime/kernel_source.py.
set(detailed "")
foreach(name IN LISTS files)
  file(SHA256 ${SOURCE_DIR}/${name} digest)
  string(APPEND listing "${name} ${digest}\n")
  file(READ ${SOURCE_DIR}/${name} text)
  string(REGEX MATCHALL "#include \"kernels/[^\"]+" headers "${text}")
  list(TRANSFORM headers REPLACE "#include \"" " ")
  set(role helps)
  if(text MATCHES "\nOL_(REGISTER|INFER)")
    set(role registers)
  endif()
  string(APPEND detailed "${name} ${digest} ${role}" ${headers} "\n")
endforeach()
string(SHA256 digest "${listing}")
string(SUBSTRING ${digest} 0 16 id)

file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
namespace onnx_light {
const char* build_id() { return "@id@"; }
const char* source_listing() { return R"(@detailed@)"; }
}
]] @ONLY)
