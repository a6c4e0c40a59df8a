ringfold_add_part(ringfold_tcp SOURCES buffer_pool.cpp inbox.cpp line.cpp link.cpp outbox.cpp
                                       switchboard.cpp tcp.cpp
                  USES ringfold_base)
