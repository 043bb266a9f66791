# The programs of the end-to-end tests, in e2e/ of the build tree. They name no absolute path, so the
# tests choose between the simulated and the real CUDA, and the folder can be copied to another machine.
set(output "${PROJECT_BINARY_DIR}/e2e")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${output}")
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY "${output}")
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
set(CMAKE_CXX_VISIBILITY_PRESET default)
add_compile_options(-O0 -g1)
add_custom_target(e2e_programs ALL)

set(sim "${PROJECT_SOURCE_DIR}/tests/sim")
set(any_gpu -gencode arch=compute_75,code=sm_90 -gencode arch=compute_75,code=compute_75)

# Compiles SOURCE with nvcc and the remaining flags to NAME.o, and appends that to the list LIST.
function(cuda_object list name source)
  get_filename_component(source "${source}" ABSOLUTE)
  add_custom_command(OUTPUT ${name}.o DEPENDS "${source}" DEPFILE ${name}.d VERBATIM
    COMMAND "${CUDATRACE_NVCC}" -std=c++17 -Xcompiler=-fPIC,-g1,-fno-gnu-unique --compress-mode=none "-I${sim}" ${ARGN}
            -MD -MF ${name}.d -c "${source}" -o ${name}.o)
  set(${list} ${${list}} "${CMAKE_CURRENT_BINARY_DIR}/${name}.o" PARENT_SCOPE)
endfunction()

# The target e2e_NAME builds the file NAME, or libNAME.so.
function(e2e_file kind name)
  cmake_parse_arguments("" "" "" "SOURCES;LIBRARIES" ${ARGN})
  if(kind STREQUAL PROGRAM)
    add_executable(e2e_${name} ${_SOURCES})
    target_link_libraries(e2e_${name} PRIVATE e2e_main pthread)
  else()
    add_library(e2e_${name} MODULE ${_SOURCES})
  endif()
  target_link_libraries(e2e_${name} PRIVATE ${_LIBRARIES} ${CMAKE_DL_LIBS})
  set_target_properties(e2e_${name} PROPERTIES OUTPUT_NAME ${name} LINKER_LANGUAGE CXX)
  add_dependencies(e2e_programs e2e_${name})
endfunction()

add_library(e2e_main OBJECT programs/scenario.cpp)

# The runtime scenarios, linked in each way that changes what a preload can see.
foreach(topic counters faults graphs handles hangs healthy hosts lifecycle memory rejected streams verdicts)
  cuda_object(topics ${topic} programs/${topic}.cu ${any_gpu})
endforeach()
cuda_object(kernels kernels "${sim}/kernels.cu" ${any_gpu} -lineinfo)
cuda_object(per_thread_kernels per_thread_kernels "${sim}/kernels.cu" ${any_gpu} --default-stream per-thread)
add_custom_target(e2e_objects DEPENDS ${topics} ${kernels})
e2e_file(PROGRAM shared_runtime SOURCES ${topics} ${kernels} LIBRARIES sim_runtime)
e2e_file(PROGRAM per_thread SOURCES ${topics} ${per_thread_kernels} LIBRARIES sim_runtime)
e2e_file(PROGRAM static_sim_runtime SOURCES ${topics} ${kernels} LIBRARIES sim_runtime_static)
e2e_file(PROGRAM static_runtime SOURCES ${topics} ${kernels} LIBRARIES "${CUDATRACE_CUDA}/lib64/libcudart_static.a" rt)
e2e_file(PROGRAM followed_sim_runtime SOURCES ${topics} ${kernels} LIBRARIES sim_runtime_followed)
foreach(name shared_runtime per_thread static_sim_runtime static_runtime followed_sim_runtime)
  add_dependencies(e2e_${name} e2e_objects)  # so that two of them never compile one object at once
endforeach()

e2e_file(PROGRAM driver_api SOURCES programs/driver_api.cpp LIBRARIES sim_driver)
e2e_file(PROGRAM driver_names SOURCES programs/driver_names.cpp LIBRARIES sim_driver)
e2e_file(PROGRAM driver_handles SOURCES programs/driver_handles.cpp LIBRARIES sim_driver)
foreach(way looked_up linked)
  e2e_file(PROGRAM newer_${way} SOURCES programs/newer_driver.cpp LIBRARIES sim_driver sim_runtime)
  e2e_file(LIBRARY newer_${way}_library SOURCES programs/newer_library.cpp LIBRARIES -Wl,--no-as-needed sim_driver)
  target_include_directories(e2e_newer_${way} PRIVATE "${sim}")
  target_include_directories(e2e_newer_${way}_library PRIVATE "${sim}")
endforeach()
target_compile_definitions(e2e_newer_linked PRIVATE LINKED)
target_compile_definitions(e2e_newer_linked_library PRIVATE LINKED)
e2e_file(LIBRARY versioned_driver SOURCES programs/versioned_driver.cpp LIBRARIES cuda_headers)
target_include_directories(e2e_versioned_driver PRIVATE "${sim}")
target_link_options(e2e_versioned_driver PRIVATE LINKER:--default-symver)
set_target_properties(e2e_versioned_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.9)
e2e_file(PROGRAM other_python SOURCES programs/other_python.cpp LIBRARIES sim_driver -rdynamic)
e2e_file(PROGRAM hidden_python SOURCES programs/other_python.cpp LIBRARIES sim_driver)
e2e_file(PROGRAM crashes SOURCES programs/crashes.cpp programs/crash_handlers.cpp LIBRARIES sim_runtime)
e2e_file(LIBRARY crashing SOURCES programs/crashing.cpp LIBRARIES sim_runtime)
e2e_file(PROGRAM loader SOURCES programs/loader.cpp)

function(plugin name)
  cuda_object(object ${name} programs/plugin.cu ${ARGN})
  e2e_file(LIBRARY ${name} SOURCES ${object} LIBRARIES sim_runtime)
endfunction()
plugin(plugin ${any_gpu} -gencode arch=compute_75,code=sm_75)
plugin(plugin_sm75 -gencode arch=compute_75,code=sm_75)
plugin(plugin_sm100a -gencode arch=compute_100a,code=sm_100a -gencode arch=compute_100a,code=compute_100a)
plugin(plugin_ptx -gencode arch=compute_75,code=compute_75)

e2e_file(LIBRARY plugin_cudart12 SOURCES programs/plugin_cudart12.cpp LIBRARIES sim_runtime_12)
e2e_file(LIBRARY second_preload SOURCES programs/second_preload.cpp)
e2e_file(LIBRARY opener SOURCES programs/opener.cpp)
e2e_file(LIBRARY neighbour SOURCES programs/neighbour.cpp)
set_target_properties(e2e_opener PROPERTIES INSTALL_RPATH "$ORIGIN/private")
set_target_properties(e2e_neighbour PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${output}/private")

add_subdirectory(stand_ins)

add_python_tests(e2e)
