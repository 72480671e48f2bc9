cmake_minimum_required(VERSION 4.4)
project(follow CXX)

find_package(dbenterprise 0.1 REQUIRED)
add_executable(follow follow.cc)
target_link_libraries(follow PRIVATE dbenterprise::client)
