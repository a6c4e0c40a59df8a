# Unmodified MPI programs with libringfold_mpi.so: on the build's own MPI, and on one of the other
# family, for which the drop-in and the mpi transport are built again.
if(NOT TARGET ringfold_mpi)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)

function(skip name reason)
  if(DEFINED ENV{TEST_REQUIRE_ALL})
    message(FATAL_ERROR "All tests were asked for, but ${reason}: run tools/test --all")
  endif()
  add_test(NAME "dropin: ${name}" COMMAND echo "SKIPPED: ${reason}")
  set_tests_properties("dropin: ${name}" PROPERTIES LABELS mpi SKIP_REGULAR_EXPRESSION "SKIPPED:")
endfunction()

# Builds all that these tests need.
add_custom_target(dropin_tests ALL)
add_dependencies(dropin_tests ringfold_mpi ringfold_transport_mpi)

function(add_double name file_name)
  add_library(dropin_${name} MODULE doubles/${name}.c)
  set_target_properties(dropin_${name} PROPERTIES OUTPUT_NAME ${file_name} C_VISIBILITY_PRESET default
                                                  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(dropin_tests dropin_${name})
endfunction()
add_double(gpu_driver cuda)
add_double(profiler profiler)
add_double(stall stall)

# The functions below use the variables `family`, `folder`, `drop_in`, `mpiexec` and `environment`.

# add_scenarios(name libraries...)
function(add_scenarios name)
  set(objects dropin_${family}_objects)
  if(NOT TARGET ${objects})
    file(GLOB sources CONFIGURE_DEPENDS *.c)
    add_library(${objects} OBJECT ${sources})
    target_include_directories(${objects} SYSTEM PRIVATE ${headers})
  endif()
  add_executable(dropin_${family}_${name} $<TARGET_OBJECTS:${objects}>)
  target_link_libraries(dropin_${family}_${name} PRIVATE ${ARGN} Threads::Threads)
  set_target_properties(dropin_${family}_${name} PROPERTIES OUTPUT_NAME ${name}
                                                            RUNTIME_OUTPUT_DIRECTORY ${folder})
  add_dependencies(dropin_tests dropin_${family}_${name})
endfunction()

function(dropin_test name)
  add_test(NAME "dropin: ${family}: ${name}" COMMAND ${ARGN})
  set_tests_properties("dropin: ${family}: ${name}" PROPERTIES LABELS mpi TIMEOUT 300
                                                               ENVIRONMENT "${environment}")
endfunction()

# The launcher, and the shells on the way, get the preload too.
function(job name)
  dropin_test("${name}" env LD_PRELOAD=${drop_in} ${CMAKE_CURRENT_SOURCE_DIR}/job ${mpiexec} ${ARGN})
endfunction()

function(loading name case)
  dropin_test("${name}" ${CMAKE_CURRENT_SOURCE_DIR}/check_loading ${case} ${drop_in} ${ARGN})
endfunction()

function(test_c)
  add_scenarios(scenarios ${libraries})
  set(run ${folder}/scenarios)
  job("every reduction, type and operation" memory 3 ${run} reductions foreign_reductions)
  job("datatypes that differ between ranks" memory 3 ${run} copies)
  job("two ranks" memory 2 ${run} reductions copies)
  job("communicators come and go" memory 4 ${run} pending_duplicate communicators callbacks)
  # Debian's MPICH cannot spawn.
  if(family STREQUAL openmpi)
    job("a communicator that reaches into another job is passed" tcp 2 ${run} other_job)
  endif()
  job("threads" memory 3 ${run} threads)
  job("a pending send over TCP keeps moving" tcp 2 ${run} pending_send)
  job("two hosts" tcp 3 "[01]:RINGFOLD_HOST_ID=first" "2:RINGFOLD_HOST_ID=second" ${run} threads
      two_hosts copies pending_send)
  job("errors go to the error handler" memory 3 ${run} bad_arguments mismatch lone_failure)
  job("a timeout can be asked for" memory 2 *:RINGFOLD_TIMEOUT=8s ${run} late_rank)
  loading("a timeout in start-up ends the job" stalled ${mpiexec} ${run} $<TARGET_FILE:dropin_stall>)
  job("after one rank's bad setting, all pass" memory 3 1:RINGFOLD_ALGORITHM=rung ${run} bad_setting)
  job("after unequal settings, all pass" memory 3 1:RINGFOLD_ALGORITHM=ring ${run} unequal_settings)

  set(driver "1:LD_PRELOAD=$<TARGET_FILE:dropin_gpu_driver> ${drop_in}")
  job("if one rank may have GPU buffers, all pass" memory 2 ${driver} 1:TEST_GPU_AWARE=1 ${run} gpu_aware)
  job("a GPU that MPI cannot use is no obstacle" memory 2 ${driver} ${run} every_collective)
  job("behind a profiler" memory 2 "*:LD_PRELOAD=$<TARGET_FILE:dropin_profiler> ${drop_in}" ${run}
      hidden_init)

  add_scenarios(linked_scenarios ${drop_in_target} ${libraries})
  dropin_test("linked ahead of MPI" ${CMAKE_CURRENT_SOURCE_DIR}/job ${mpiexec} memory 2
              ${folder}/linked_scenarios every_collective)
  loading("harmless without MPI" without_mpi)

  job("shares of 1 GiB and 8 bytes" memory 2 ${run} huge_shares)
  job("datatypes of more than 2 GiB" memory 2 ${run} huge_items)
  set_tests_properties(
    "dropin: ${family}: shares of 1 GiB and 8 bytes" "dropin: ${family}: datatypes of more than 2 GiB"
    PROPERTIES LABELS "mpi;long" TIMEOUT 900 RESOURCE_LOCK memory)
endfunction()

function(test_fortran mpifort)
  execute_process(COMMAND ${mpifort} --version RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    skip("${family}: Fortran" "${mpifort} does not work")
    return()
  endif()
  set(sources ${CMAKE_CURRENT_SOURCE_DIR}/collectives.F90 ${CMAKE_CURRENT_SOURCE_DIR}/finalize_together.c)
  list(TRANSFORM headers PREPEND -I OUTPUT_VARIABLE includes)
  foreach(binding mpif mpi mpi_f08)
    set(program ${folder}/fortran_${binding})
    # Without interfaces, calls that give buffers of different types look like mistakes.
    file(MAKE_DIRECTORY ${folder}/${binding})
    add_custom_command(OUTPUT ${program} DEPENDS ${sources} WORKING_DIRECTORY ${folder}/${binding} VERBATIM
      COMMAND ${mpifort} -fopenmp -fallow-argument-mismatch -w -DBINDING_${binding} ${includes} ${sources}
              -o ${program})
    list(APPEND programs ${program})
    job("Fortran with ${binding}" tcp 3 ${program})
  endforeach()
  add_custom_target(dropin_${family}_fortran DEPENDS ${programs})
  add_dependencies(dropin_tests dropin_${family}_fortran)
endfunction()

function(test_python)
  set(python ${PROJECT_BINARY_DIR}/python/bin/python)
  execute_process(COMMAND ${python} -c "import mpi4py" RESULT_VARIABLE status ERROR_QUIET)
  if(NOT status EQUAL 0)
    skip("${family}: mpi4py" "build/python has no mpi4py")
    return()
  endif()
  # Its wheel serves both families, but knows MPICH by a name that Debian does not give it.
  list(FILTER libraries INCLUDE REGEX "/libmpi(ch)?\\.so")
  set(version 40)
  if(family STREQUAL mpich)
    set(version 12)
  endif()
  file(REAL_PATH ${libraries} library)
  file(CREATE_LINK ${library} ${folder}/python/libmpi.so.${version} SYMBOLIC)
  job("mpi4py" tcp 3 *:MPI4PY_MPIABI=${family} *:LD_LIBRARY_PATH=${folder}/python ${python}
      ${CMAKE_CURRENT_SOURCE_DIR}/collectives.py)
endfunction()

# These also use `headers` and `libraries`.
function(test_family mpicc drop_in_target)
  set(drop_in $<TARGET_FILE:${drop_in_target}>)
  file(MAKE_DIRECTORY ${folder}/python)
  test_c()
  string(REGEX REPLACE "mpicc([^/]*)$" "mpifort\\1" mpifort ${mpicc})
  test_fortran(${mpifort})
  test_python()
endfunction()

# The build's own MPI.

file(STRINGS ${MPI_C_HEADER_DIR}/mpi.h is_open_mpi REGEX "define +OPEN_MPI")
if(is_open_mpi)
  set(family openmpi)
  set(other_family mpich)
else()
  set(family mpich)
  set(other_family openmpi)
endif()
set(folder ${CMAKE_CURRENT_BINARY_DIR}/${family})
set(drop_in $<TARGET_FILE:ringfold_mpi>)
set(mpiexec ${MPIEXEC_EXECUTABLE})
set(headers ${MPI_C_INCLUDE_DIRS})
set(libraries ${MPI_C_LIBRARIES})
set(own_job ${mpiexec} ${folder}/scenarios)
test_family(${MPI_C_COMPILER} ringfold_mpi)
loading("silent by default" quiet ${own_job})
loading("a link to it works, and a lone copy says what it lacks" alone ${own_job})
loading("from an installed tree that was moved" installed ${own_job} ${CMAKE_COMMAND}
        ${PROJECT_BINARY_DIR})

# The other family.

find_program(RINGFOLD_OTHER_MPICC mpicc.${other_family} DOC "For the tests: an MPI of the other family")
if(RINGFOLD_OTHER_MPICC)
  execute_process(COMMAND ${RINGFOLD_OTHER_MPICC} -show OUTPUT_VARIABLE flags)
  string(REGEX MATCHALL " -I[^ \n]+" headers "${flags}")
  string(REGEX MATCHALL " -L[^ \n]+" folders "${flags}")
  string(REGEX MATCH " -l(mpi(ch)?)[ \n]" name "${flags}")
  set(name ${CMAKE_MATCH_1})
  list(TRANSFORM headers REPLACE "^ -I" "")
  list(TRANSFORM folders REPLACE "^ -L" "")
  find_library(other_library ${name} HINTS ${folders} NO_CACHE)
endif()
if(NOT other_library)
  skip(${other_family} "there is no mpicc.${other_family} with its library")
  return()
endif()

string(REGEX REPLACE "mpicc([^/]*)$" "mpiexec\\1" mpiexec ${RINGFOLD_OTHER_MPICC})
set(folder ${CMAKE_CURRENT_BINARY_DIR}/${other_family})
loading("refuses the other family" wrong_family ${mpiexec} ${folder}/scenarios)

set(family ${other_family})
set(libraries ${other_library})
set(environment RINGFOLD_MODULE_PATH=${folder}/ringfold)
# Lint reads each source once.
set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
ringfold_add_mpi_drop_in(dropin_other ${folder} ${headers})

get_target_property(sources ringfold_transport_mpi SOURCES)
list(TRANSFORM sources PREPEND ${PROJECT_SOURCE_DIR}/transports/mpi/)
add_library(dropin_other_transport MODULE ${sources})
target_include_directories(dropin_other_transport SYSTEM PRIVATE ${headers})
target_compile_definitions(dropin_other_transport PRIVATE RINGFOLD_MPI_LIBRARY="${other_library}"
                                                          OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
target_link_libraries(dropin_other_transport PRIVATE ringfold_bootstrap ringfold_base)
target_link_options(dropin_other_transport PRIVATE
                    LINKER:--version-script=${PROJECT_SOURCE_DIR}/tools/cmake/module.map)
set_target_properties(dropin_other_transport PROPERTIES OUTPUT_NAME ringfold_transport_mpi
                                                        LIBRARY_OUTPUT_DIRECTORY ${folder}/ringfold)
# Most of the time to compile them goes on headers.
foreach(target dropin_other_body dropin_other_transport)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
endforeach()
add_dependencies(dropin_tests dropin_other dropin_other_transport)

test_family(${RINGFOLD_OTHER_MPICC} dropin_other)
set(drop_in $<TARGET_FILE:dropin_other>)
loading("refuses the other family" wrong_family ${own_job})
