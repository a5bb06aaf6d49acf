cmake_minimum_required(VERSION 3.26)
project(declops LANGUAGES C)

set(oldest_GNU 11)
set(oldest_Clang 14)
set(oldest_AppleClang 14)
set(oldest ${oldest_${CMAKE_C_COMPILER_ID}})
if(NOT oldest OR CMAKE_C_COMPILER_VERSION VERSION_LESS oldest OR MSVC)
  message(FATAL_ERROR "declops needs GCC 11 or Clang 14 or later (on Windows, clang), and this is "
                      "${CMAKE_C_COMPILER_ID} ${CMAKE_C_COMPILER_VERSION}. Name another in CC.")
endif()

# The interpreter and the headers are found apart, since for a cross build they are not one Python's.
find_package(Python3 REQUIRED COMPONENTS Interpreter)
function(ask_python answer program)
  execute_process(COMMAND ${Python3_EXECUTABLE} -c "${program}" OUTPUT_VARIABLE printed
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${answer} "${printed}" PARENT_SCOPE)
endfunction()
ask_python(lacks_gil "import sysconfig; print(sysconfig.get_config_var('Py_GIL_DISABLED') or 0)")
if(lacks_gil)
  message(FATAL_ERROR "declops does not support free-threaded Python; use a build with the GIL. "
                      "Its kernels release the GIL anyway.")
endif()
if(NOT Python_INCLUDE_DIR)
  ask_python(Python_INCLUDE_DIR "import sysconfig; print(sysconfig.get_path('include'))")
endif()
if(NOT NUMPY_INCLUDE_DIR)
  ask_python(NUMPY_INCLUDE_DIR "import numpy; print(numpy.get_include())")
endif()
find_package(Python REQUIRED COMPONENTS Development.SABIModule)
find_package(Threads REQUIRED)

if(CMAKE_OSX_ARCHITECTURES MATCHES ";")
  message(FATAL_ERROR "declops is built for one architecture at a time; set ARCHFLAGS='-arch arm64'")
elseif(CMAKE_OSX_ARCHITECTURES)
  set(CMAKE_SYSTEM_PROCESSOR ${CMAKE_OSX_ARCHITECTURES})
endif()
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(all_isas baseline avx2 avx512)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(all_isas baseline neon)
else()
  set(all_isas baseline)
endif()
set(DECLOPS_ISAS "${all_isas}" CACHE STRING "The instruction sets to build kernels for")

# target.h refuses the other spellings. This one is hidden by a later -O3, and yet links in code
# that makes the whole process flush subnormals to zero.
if("${CMAKE_C_COMPILER_ARG1} ${CMAKE_C_FLAGS}" MATCHES "-Ofast")
  message(FATAL_ERROR "declops cannot be built with fast-math; remove -Ofast from CC and CFLAGS")
endif()

set(native ${PROJECT_SOURCE_DIR}/declops/native)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${native}/flags.txt)
foreach(target all ${all_isas})
  file(STRINGS ${native}/flags.txt line REGEX "^${target}: ")
  string(REPLACE "${target}: " "" flags_${target} "${line}")
  separate_arguments(flags_${target})
endforeach()

# Assemblers have known it since binutils 2.36, which some systems with GCC 11 lack.
include(CheckCSourceCompiles)
check_c_source_compiles("int main(void) { __asm__(\"{vex} vpdpbusd %ymm0, %ymm0, %ymm0\"); }"
                        assembles_avx_vnni)
if(assembles_avx_vnni)
  list(APPEND flags_avx2 -DDECLOPS_AVX_VNNI)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_INSTALL_RPATH "$<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>")
include_directories(${native}/include)
add_compile_options(-Wall -Wextra -Wshadow -Wno-psabi ${flags_all})

option(DECLOPS_SANITIZE "Build with AddressSanitizer and UBSan, as `make sanitize` does" OFF)
if(DECLOPS_SANITIZE)
  set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
  add_compile_options(${sanitizers} -O1 -g1 -DDECLOPS_SANITIZE)
  add_link_options(${sanitizers})
endif()

add_library(declops_runtime SHARED
            ${native}/runtime/blocks.c ${native}/runtime/cpu.c ${native}/runtime/pool.c
            ${native}/runtime/program.c ${native}/runtime/$<IF:$<BOOL:${WIN32}>,windows,posix>.c)
# Users' kernels link against it too, by one name whichever Clang built it.
set_target_properties(declops_runtime PROPERTIES
                      WINDOWS_EXPORT_ALL_SYMBOLS ON PREFIX lib IMPORT_PREFIX "" IMPORT_SUFFIX .lib)
target_link_libraries(declops_runtime PRIVATE Threads::Threads)
# Its functions call each other several times in a call that takes 300 ns in all.
target_link_options(declops_runtime PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic>)

file(CONFIGURE OUTPUT includes.c CONTENT "#include \"${native}/runtime/api.h\"\n")
add_custom_command(
  OUTPUT _runtime.c
  COMMAND Python3::Interpreter -m cffi.gen_src read-sources declops.native._runtime
          ${native}/runtime/api.h includes.c _runtime.c
  DEPENDS ${native}/runtime/api.h)
python_add_library(_runtime MODULE USE_SABI 3.11 _runtime.c)
python_add_library(_glue MODULE USE_SABI 3.11
                   ${native}/glue/dlpack.c ${native}/glue/fast_path.c ${native}/glue/module.c
                   ${native}/glue/results.c ${native}/glue/spans.c ${native}/glue/watches.c)
foreach(module _runtime _glue)
  if(NOT WIN32)
    set_target_properties(${module} PROPERTIES SUFFIX .abi3.so)
  endif()
  target_compile_options(${module} PRIVATE -Wno-unused-parameter -Wno-missing-field-initializers)
  target_link_libraries(${module} PRIVATE declops_runtime)
  target_include_directories(${module} SYSTEM PRIVATE ${NUMPY_INCLUDE_DIR})
endforeach()
install(TARGETS declops_runtime _runtime _glue DESTINATION declops/native)

# A kernel file is compiled once for each element type of its "// Types:" line.
set(types_floats f32 f64)
set(types_bits u8 u16 u32 u64)
set(types_integers i8 i16 i32 i64 ${types_bits})
set(types_numbers ${types_floats} ${types_integers})

file(GLOB_RECURSE kernel_files CONFIGURE_DEPENDS RELATIVE ${native}/kernels ${native}/kernels/*.c)
foreach(file IN LISTS kernel_files)
  set(path ${native}/kernels/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  file(STRINGS ${path} line REGEX "^// Types: " LIMIT_COUNT 1)
  if(NOT line)
    message(FATAL_ERROR "${file} needs a line such as '// Types: floats'")
  endif()
  string(REGEX REPLACE "^// Types: " "" types "${line}")
  separate_arguments(types)
  foreach(group floats bits integers numbers)
    list(TRANSFORM types REPLACE ${group} "${types_${group}}")
  endforeach()
  set(types ${types})
  foreach(type IN LISTS types)
    set(instance ${PROJECT_BINARY_DIR}/instances/${type}/${file})
    file(CONFIGURE OUTPUT ${instance} CONTENT "#define ELEMENT ${type}\n#include \"${path}\"\n")
    list(APPEND instances ${instance})
  endforeach()
endforeach()

# One library per instruction set, so that no linker can mix them; import loads only the best.
foreach(isa IN LISTS DECLOPS_ISAS)
  add_library(kernels_${isa} MODULE ${instances})
  target_compile_options(kernels_${isa} PRIVATE ${flags_${isa}})
  if(NOT DECLOPS_SANITIZE)  # callers' threads may have stacks of 64 KiB; see THREAD_BUFFER
    target_compile_options(kernels_${isa} PRIVATE -Wframe-larger-than=12288)
  endif()
  target_precompile_headers(kernels_${isa} PRIVATE ${native}/include/declops/target.h)
  target_link_libraries(kernels_${isa} PRIVATE declops_runtime $<$<NOT:$<BOOL:${WIN32}>>:m>)
  set_target_properties(kernels_${isa} PROPERTIES PREFIX lib)
  install(TARGETS kernels_${isa} DESTINATION declops/native)
endforeach()
