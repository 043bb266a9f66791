# Copies the PTX file INPUT to OUTPUT, declaring it as version VERSION for the target TARGET.
file(READ "${INPUT}" ptx)
string(REGEX REPLACE "\n\\.version [0-9.]+" "\n.version ${VERSION}" ptx "${ptx}")
string(REGEX REPLACE "\n\\.target [a-z0-9_]+" "\n.target ${TARGET}" ptx "${ptx}")
file(WRITE "${OUTPUT}" "${ptx}")
