add_layer(stack ct_base ct_image dep::unwind-generic dep::unwind)
target_sources(ct_stack PRIVATE ../processor/switch_${CMAKE_SYSTEM_PROCESSOR}.S)

add_executable(symbolize symbolize/main.cpp symbolize/debug_file.cpp)
target_link_libraries(symbolize PRIVATE dep::dw dep::elf dep::z dep::zstd dep::lzma dep::bz2 dep::fmt
                      ${CMAKE_DL_LIBS} pthread)
add_product(symbolize libexec/cudatrace)
