# The host's side is built once, and linked to whichever runtime the kernels were built for.
file(GLOB sources CONFIGURE_DEPENDS *.cpp ${PROJECT_SOURCE_DIR}/transports/cuda_ipc/*.cpp)
list(FILTER sources EXCLUDE REGEX "/module\\.cpp$")
ringfold_add_part(ringfold_cuda_host SOURCES ${sources} USES ringfold_base ringfold_cuda_headers)

add_subdirectory(kernels)
