"""The files by which CMake and pkg-config find a build. Their paths are relative, so the folder may be moved."""

from __future__ import annotations

import importlib.metadata

CMAKE, PKG_CONFIG = "akg-config.cmake", "akg.pc"


def cmake_package(static: str, shared: str | None) -> str:
    def library(name: str, kind: str, file: str) -> str:
        return f"""
if(NOT TARGET {name})
  add_library({name} {kind} IMPORTED)
  set_target_properties({name} PROPERTIES
    IMPORTED_LOCATION "${{CMAKE_CURRENT_LIST_DIR}}/{file}"
    INTERFACE_INCLUDE_DIRECTORIES "${{CMAKE_CURRENT_LIST_DIR}}"
    INTERFACE_LINK_LIBRARIES Threads::Threads)
endif()
"""

    opening = """\
# Written by akg build. Use it with find_package(akg REQUIRED PATHS <this folder>), and link to akg::akg.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
set(akg_WEIGHTS_DIR "${CMAKE_CURRENT_LIST_DIR}")
"""
    return (
        opening + library("akg::akg", "STATIC", static) + (library("akg::shared", "SHARED", shared) if shared else "")
    )


def pkg_config_file(static: str, targets: str) -> str:
    """It names the static library, since a program that got the shared one would not find it when it starts."""
    return f"""\
prefix=${{pcfiledir}}
weightsdir=${{prefix}}

Name: akg
Description: Kernels and models that akg built for {targets}
Version: {importlib.metadata.version("akg")}
Cflags: -I${{prefix}}
Libs: -L${{prefix}} -l:{static} -pthread
"""
