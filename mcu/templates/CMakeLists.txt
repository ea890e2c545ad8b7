# In your own project: add_subdirectory(THIS_FOLDER), then target_link_libraries(YOUR_PROGRAM PRIVATE {{ name }}).
cmake_minimum_required(VERSION 3.16)
project({{ name }} C)

add_library({{ name }} STATIC {{ name }}.c)
target_include_directories({{ name }} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_features({{ name }} PUBLIC c_std_99)
# The loops are laid out for this level, and are several times slower without optimisation.
# In a hosted build the compiler would turn some of them into calls of memcpy and memset.
if(CMAKE_C_COMPILER_ID MATCHES "GNU|Clang")
    target_compile_options({{ name }} PRIVATE -O2 -ffreestanding)
endif()

if(CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR AND NOT CMAKE_CROSSCOMPILING)
    add_executable({{ name }}_example examples/main.c)
    target_link_libraries({{ name }}_example PRIVATE {{ name }})
endif()
