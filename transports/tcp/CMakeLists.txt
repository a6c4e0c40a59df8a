ringfold_add_part(ringfold_tcp SOURCES buffer_pool.cpp inbox.cpp link.cpp mesh.cpp outbox.cpp tcp.cpp
                  USES ringfold_base)
