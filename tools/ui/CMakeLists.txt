# plotly.js comes from the Python package `plotly`, wherever the build's Python has that.
find_package(Python QUIET COMPONENTS Interpreter)
set(plotly_folder)
if(Python_Interpreter_FOUND)
  execute_process(OUTPUT_VARIABLE plotly_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET
    COMMAND ${Python_EXECUTABLE} -c
    "import importlib.util as u; print(u.find_spec('plotly').submodule_search_locations[0])")
endif()
find_file(WAYPOST_PLOTLY_JS plotly.min.js HINTS ${plotly_folder}/package_data
  DOC "The plotly.js that the viewer draws with")

file(GLOB_RECURSE assets CONFIGURE_DEPENDS assets/*.css assets/*.html assets/*.js)
if(WAYPOST_PLOTLY_JS)
  list(APPEND assets ${WAYPOST_PLOTLY_JS})
else()
  message(WARNING "There will be no `waypost ui` and no `export --format html`. For them, "
    "`pip install plotly`, or set WAYPOST_PLOTLY_JS to a plotly.min.js.")
endif()
# The assembler takes megabytes at once, where the compiler would need a minute.
set(directives)
foreach(file IN LISTS assets)
  file(RELATIVE_PATH name ${CMAKE_CURRENT_SOURCE_DIR}/assets ${file})
  if(file STREQUAL WAYPOST_PLOTLY_JS)
    set(name plotly)
  endif()
  string(APPEND directives ".asciz \"${name}\"\n.incbin \"${file}\"\n.byte 0\n")
endforeach()
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_assets.cpp)
file(CONFIGURE OUTPUT ${embedded} @ONLY CONTENT [[asm(R"(.pushsection .rodata
.globl waypost_assets
.hidden waypost_assets
waypost_assets:
@directives@.byte 0
.popsection)");
]])
set_source_files_properties(${embedded} PROPERTIES OBJECT_DEPENDS "${assets}"
  SKIP_UNITY_BUILD_INCLUSION ON)
set_source_files_properties(server.cpp PROPERTIES COMPILE_OPTIONS -O1)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(waypost_ui STATIC ${sources} ${embedded})
target_include_directories(waypost_ui SYSTEM PRIVATE ${ASIO_INCLUDE_DIR})
target_link_libraries(waypost_ui PUBLIC waypost_query PRIVATE OpenSSL::Crypto)
