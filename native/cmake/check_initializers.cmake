# A static initialiser runs at import on every CPU, so none may be compiled with AVX flags.
if(NOT NM)
  return()
endif()
execute_process(COMMAND ${NM} -A ${OBJECTS} OUTPUT_VARIABLE symbols ERROR_QUIET)
string(REGEX MATCHALL "_GLOBAL__sub_I_[^\n]*" found "${symbols}")
# AddressSanitizer registers globals through initialisers of its own.
list(FILTER found EXCLUDE REGEX "_GLOBAL__sub_I_00099")
if(found)
  execute_process(COMMAND ${NM} -A ${OBJECTS} COMMAND grep _GLOBAL__sub_I_ OUTPUT_VARIABLE where)
  message(FATAL_ERROR "A *.simd.cpp file has a global that is initialised at run time. "
                      "Make it constexpr, or move it under `#if OL_ONCE`.\n${where}")
endif()
