# What the trainer's wheel holds beside the programs: the Python that starts them, and licences.

# A LibTorch that is no Python package can be found again only by its path.
set(fixed_folder "")
if(NOT EXISTS ${torch_folder}/__init__.py)
  set(fixed_folder ${torch_folder})
endif()
file(CONFIGURE OUTPUT built_for.txt CONTENT "${torch_version}\n${torch_cuda}\n${fixed_folder}\n")
install(FILES waypost_train/__init__.py ${CMAKE_CURRENT_BINARY_DIR}/built_for.txt DESTINATION .)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/agent/python/waypost/_chat DESTINATION .
  PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ../recipes DESTINATION ${SKBUILD_DATA_DIR}/share/waypost)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE DESTINATION ${SKBUILD_METADATA_DIR}/licenses)

if(EXISTS ${libraries_folder})
  install(DIRECTORY ${libraries_folder}/licenses DESTINATION ${SKBUILD_METADATA_DIR})
endif()
