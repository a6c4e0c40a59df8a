find_path(RINGFOLD_SODIUM_INCLUDE_DIR sodium.h DOC "Folder that holds libsodium's sodium.h" REQUIRED)
find_library(RINGFOLD_SODIUM_LIBRARY sodium DOC "libsodium (libsodium-dev)" REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
ringfold_add_part(ringfold_base SOURCES ${sources} USES fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ringfold_base SYSTEM PRIVATE ${RINGFOLD_SODIUM_INCLUDE_DIR})
target_link_libraries(ringfold_base PRIVATE ${RINGFOLD_SODIUM_LIBRARY})
