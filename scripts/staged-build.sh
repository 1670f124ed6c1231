# Shared by the scripts that test a special build. It leaves the ordinary build alone.
# Sourcing it moves to the project's root and sets $python, an interpreter with the test
# dependencies, and $jobs.
cd "$(dirname "${BASH_SOURCE[0]}")/.."

if [ -n "${VIRTUAL_ENV:-}" ]; then
    python=$VIRTUAL_ENV/bin/python
else
    ./dev test --version >/dev/null
    python=$PWD/.venv/bin/python
fi
PATH=$(dirname "$python"):$PATH
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# stage FOLDER [CMAKE_OPTION...]: builds in FOLDER, and copies the package, with that build in it,
# and the tests to FOLDER/stage.
stage() {
    local folder=$1
    shift
    cmake -S native -B "$folder" -G Ninja -DCMAKE_BUILD_TYPE=Release --log-level=WARNING \
        -DPython_EXECUTABLE="$python" -Dpybind11_DIR="$("$python" -m pybind11 --cmakedir)" "$@"
    cmake --build "$folder" --parallel "$jobs"
    rm -rf "$folder/stage"
    mkdir "$folder/stage"
    cp -RL onnx_light native tests docs scripts pyproject.toml "$folder/stage"
    rm -f "$folder"/stage/onnx_light/_native*.so
    cmake --install "$folder" --prefix "$folder/stage" >/dev/null
}

# With -S, because an editable install would otherwise redirect the import to the ordinary build.
staged_python() {
    local packages
    packages=$("$python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
    PYTHONPATH=$PWD:$packages LD_PRELOAD=${preload:-} "$python" -S "$@"
}
