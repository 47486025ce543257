# cmake -B build -DCMAKE_PREFIX_PATH=$PWD/out/cpu && cmake --build build
cmake_minimum_required(VERSION 3.16)
project(embed C)

find_package(akg REQUIRED)
add_executable(embed main.c)
target_link_libraries(embed PRIVATE akg::akg)
configure_file(${akg_WEIGHTS_DIR}/minilm.weights minilm.weights COPYONLY)
