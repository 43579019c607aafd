cmake_minimum_required(VERSION 3.18)
project(gputime LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
option(GPUTIME_WERROR "Treat warnings as errors" OFF)
add_compile_options(-Wall -Wextra $<$<BOOL:${GPUTIME_WERROR}>:-Werror>)

find_package(Python REQUIRED COMPONENTS Interpreter)
find_package(Threads REQUIRED)

# Sets `variable` to a file of one of NVIDIA's packages, which pyproject.toml has pip fetch for the build.
function(find_nvidia_file variable package name)
  execute_process(
    COMMAND "${Python_EXECUTABLE}" -c
            "import importlib.metadata as m; print(next(f.locate() for f in m.files('${package}') if f.name == '${name}'))"
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "The build needs ${name} from ${package}: build with pip, or install the build requirements in pyproject.toml")
  endif()
  set(${variable} "${path}" PARENT_SCOPE)
endfunction()

# All of NVIDIA's CUDA 13 packages install their headers into this one folder.
find_nvidia_file(cupti_header nvidia-cuda-cupti cupti.h)
get_filename_component(nvidia_include "${cupti_header}" DIRECTORY)
include_directories(SYSTEM "${nvidia_include}")
include_directories(collector)

file(GLOB sources CONFIGURE_DEPENDS collector/stream/*.cpp collector/cuda/*.cpp collector/opencl/*.cpp
     collector/counters/*.cpp collector/ranges/*.cpp collector/callers/*.cpp
     collector/bridge/counters.cpp collector/bridge/block.cpp)
list(FILTER sources EXCLUDE REGEX "(shim|nvrtc).cpp$")
add_library(gputime SHARED ${sources})
target_link_libraries(gputime PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
# The program may unload us while our threads run.
target_link_options(gputime PRIVATE LINKER:-z,nodelete LINKER:--no-undefined
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/collector/exports.map")
# It may also bring an older C++ library. Fedora and RHEL keep the static one in a package of its own.
include(CheckLinkerFlag)
check_linker_flag(CXX "-static-libstdc++;-static-libgcc" HAS_STATIC_RUNTIME)
if(HAS_STATIC_RUNTIME)
  target_link_options(gputime PRIVATE -static-libstdc++ -static-libgcc)
endif()

add_library(gputime_shim SHARED collector/opencl/shim.cpp)
target_link_libraries(gputime_shim PRIVATE gputime)
set_target_properties(gputime_shim PROPERTIES INSTALL_RPATH "$ORIGIN")

add_library(gputime_jit SHARED collector/cuda/nvrtc.cpp)
target_compile_options(gputime_jit PRIVATE -fno-exceptions)
target_link_libraries(gputime_jit PRIVATE ${CMAKE_DL_LIBS})
target_link_options(gputime_jit PRIVATE LINKER:--as-needed)

add_library(gputime_occupancy SHARED collector/bridge/occupancy.cpp)

install(TARGETS gputime gputime_shim gputime_jit gputime_occupancy DESTINATION gputime/lib)

foreach(name ncu ncu-ui)
  install(PROGRAMS collector/cuda/nsight.sh RENAME ${name} DESTINATION gputime/lib/nsight)
endforeach()

function(carry_cupti package major)
  foreach(name libcupti.so.${major} libnvperf_host.so libnvperf_target.so License.txt)
    find_nvidia_file(path ${package} ${name})
    install(FILES "${path}" DESTINATION gputime/lib/cupti${major})
  endforeach()
endfunction()
carry_cupti(nvidia-cuda-cupti 13)
carry_cupti(nvidia-cuda-cupti-cu12 12)

# The names of error codes, as lines of "family code name", from the vendors' headers.
set(error_names "")
function(list_errors family header pattern)
  file(READ "${nvidia_include}/${header}" text)
  string(REGEX MATCHALL "${pattern}" entries "${text}")
  foreach(entry ${entries})
    string(REGEX REPLACE "${pattern}" "${family} \\2 \\1\n" line "${entry}")
    string(APPEND error_names "${line}")
  endforeach()
  set(error_names "${error_names}" PARENT_SCOPE)
endfunction()
list_errors(runtime driver_types.h "(cudaError[A-Za-z0-9]+) *= *([0-9]+)")
list_errors(driver cuda.h "(CUDA_ERROR_[A-Z0-9_]+) *= *([0-9]+)")
list_errors(opencl CL/cl.h "#define (CL_[A-Z_]+) +(-[0-9]+)")
file(WRITE "${CMAKE_BINARY_DIR}/error_names.txt" "${error_names}")
install(FILES "${CMAKE_BINARY_DIR}/error_names.txt" DESTINATION gputime/lib)
