ringfold_add_part(ringfold_shm
  SOURCES channel.cpp handshake.cpp headroom.cpp heap.cpp link.cpp region.cpp region_cache.cpp
          segment.cpp slot_pool.cpp transport.cpp
  USES ringfold_base)
target_compile_options(ringfold_shm PRIVATE -fno-tree-slp-vectorize -fno-plt)
