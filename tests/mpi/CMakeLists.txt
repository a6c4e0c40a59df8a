# ThreadSanitizer cannot follow what MPI does.
if(NOT TARGET ringfold_transport_mpi OR RINGFOLD_SANITIZE MATCHES thread)
  return()
endif()
find_package(MPI QUIET COMPONENTS C)

function(mpi_program name)
  cmake_parse_arguments(PARSE_ARGV 1 program "" "" "SOURCES;USES")
  add_executable(${name} ${program_SOURCES})
  set_target_properties(${name} PROPERTIES ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY
                                                             ${CMAKE_CURRENT_BINARY_DIR})
  if(ringfold_catch IN_LIST program_USES)
    ringfold_compile_quickly(${name})
  endif()
  target_compile_definitions(${name} PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(${name} PRIVATE ringfold::ringfold ${program_USES})
  add_dependencies(${name} ringfold_transport_mpi)
endfunction()

# mpi_test(name memory|tcp processes command...)
function(mpi_test name)
  add_test(NAME "mpi: ${name}" COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/launch ${MPIEXEC_EXECUTABLE} ${ARGN})
  set_tests_properties("mpi: ${name}" PROPERTIES LABELS mpi TIMEOUT 900 ENVIRONMENT TEST_TRANSPORT=mpi)
endfunction()

# The conformance suite and the collective tests, from the objects of their own programs.

mpi_program(mpi_transports
  SOURCES stage.cpp subjects.cpp "$<FILTER:$<TARGET_OBJECTS:transports_test>,EXCLUDE,/subjects[.]>"
  USES ringfold_bootstrap ringfold_shm ringfold_tcp ringfold_test_support ringfold_catch MPI::MPI_C)
set_source_files_properties(subjects.cpp PROPERTIES COMPILE_DEFINITIONS
                            MPI_MODULE_FOLDER="$<TARGET_FILE_DIR:ringfold_transport_mpi>")
mpi_program(mpi_collectives SOURCES stage.cpp $<TARGET_OBJECTS:collectives_test>
                            USES ringfold_test_support ringfold_catch MPI::MPI_C)

# All the cases that do not run on mpi.
set(excluded
    [long]
    # They test another transport, or memory that only shm has.
    "[#shm_test]" "[#tcp_test]" "[#allocate_test]" "[#borrow_test]"
    "a send is not out of time while those before it keep moving"
    "the log says which algorithm was chosen"
    # They kill a rank, which ends an MPI job.
    "a sleeper wakes when its peer is killed*"
    "a peer that is expected on an unproved link is missed*"
    "a send or receive names a peer that has died*"
    # MPI has no descriptor to sleep on.
    "the descriptor is quiet*"
    "trying one channel while armed*"
    # It needs a sender to flush 40,000 bytes to a peer that makes no call; MPI need not buffer them.
    "the first disarm after a peer's exit*"
    # It costs too many processes.
    "a mesh of 128 processes connects")
list(TRANSFORM excluded PREPEND "~")
set(suite --filenames-as-tags ${excluded})

# These run apart, since every other case would have to carry their idle processes or memory.
set(large_meshes "every link of a mesh*" "all unproved links of a mesh*")
set(large_broadcast "a broadcast may exceed 2 GiB*")
set(large_shares "shares may add up to more than 31 bits")
list(JOIN large_meshes "," only_large_meshes)
list(TRANSFORM large_meshes PREPEND "~")

# Catch2 3 would shuffle the cases, differently on each rank.
set(transports $<TARGET_FILE:mpi_transports> --order decl)
set(collectives $<TARGET_FILE:mpi_collectives> --order decl)

mpi_test("conformance" memory 4 ${transports} ${suite} ${large_meshes})
if(RINGFOLD_SANITIZE)
  mpi_test("messages" memory 5 ${collectives} ${suite} "[#messages_test]")
else()
  mpi_test("conformance of large meshes" memory 16 ${transports} ${only_large_meshes})
  mpi_test("delivery over MPI's TCP" tcp 4 ${transports} ${suite} "[#delivery_test]")
  mpi_test("collectives" memory 9 ${collectives} ${suite} "~${large_broadcast}"
           "~${large_shares}")
  mpi_test("a broadcast of 2 GiB and 1 byte" memory 2 ${collectives} ${large_broadcast})
  mpi_test("shares of 1 GiB and 8 bytes" memory 2 ${collectives} ${large_shares})
  set_tests_properties("mpi: shares of 1 GiB and 8 bytes" PROPERTIES LABELS "mpi;long")
endif()

# Programs that use MPI themselves.

mpi_program(mpi_scenario SOURCES lifetime_scenarios.cpp scenarios.cpp thread_scenarios.cpp
                         USES ringfold_test_support MPI::MPI_C)
set(scenario $<TARGET_FILE:mpi_scenario>)
foreach(level single funneled serialized multiple)
  mpi_test("beside a program at thread level ${level}" memory 3 ${scenario} ${level})
endforeach()
mpi_test("any intracommunicator serves, and is left as it was" memory 4 ${scenario} communicators)
mpi_test("a context that outlives MPI gives errors" memory 2 ${scenario} finalize)
mpi_test("from_environment uses the program's world" memory 3 ${scenario} world)
mpi_test("waits keep the program's messages moving" tcp 2 ${scenario} transfer)
mpi_test("start-up times out on a late rank, and for it" memory 2 ${scenario} late)
mpi_test("ranks that TCP does not link fall back" memory 4 ${scenario} fallback)
mpi_test("MPI is started and finalised for a program that does not" memory 2 ${scenario} own)
mpi_test("a child may exit, and a group may shrink past a stalled rank" memory 3 ${scenario} fork)
mpi_test("exit does not wait for a hung rank" memory 2 ${scenario} hung)
set_tests_properties("mpi: exit does not wait for a hung rank"
                     PROPERTIES PASS_REGULAR_EXPRESSION "rank 0 is leaving")

mpi_program(mpi_c_test SOURCES c_test.c USES MPI::MPI_C)
mpi_test("a C program starts from a communicator" memory 2 $<TARGET_FILE:mpi_c_test>)

mpi_test("ringfold bench" memory 3 $<TARGET_FILE:ringfold_cli> bench all_reduce --transport mpi -b 8 -e 1M -f 32)
set_tests_properties("mpi: ringfold bench" PROPERTIES FAIL_REGULAR_EXPRESSION " shm")

mpi_program(mpi_other_family_test SOURCES other_family_test.c USES ${CMAKE_DL_LIBS})
file(STRINGS ${MPI_C_HEADER_DIR}/mpi.h is_open_mpi REGEX "define +OPEN_MPI")
add_test(NAME "mpi: an MPI of the other family is refused"
         COMMAND mpi_other_family_test "$<IF:$<BOOL:${is_open_mpi}>,MPICH Version: 4.0,Open MPI v4.1>")
set_tests_properties("mpi: an MPI of the other family is refused" PROPERTIES LABELS mpi)
