"""The programs that `usage` prints give the answer that `run` gives."""

import base64
import http.server
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import openvino
import openvino_genai
import pytest
from PIL import Image, ImageDraw

from tests.support import damage
from tests.support.commands import invoke
from tests.support.pictures import SAVED, SHAPE, second_frame
from tests.support.store import python, toolchain_of
from vlmconvert.core.images import open_image
from vlmconvert.runtime.load_options import EXACT

QWEN = "qwen2_5_vl"
HEADERS = os.environ.get("OPENVINO_GENAI_INCLUDE")
HAS_VIPS = shutil.which("pkg-config") and subprocess.run(["pkg-config", "--exists", "vips-cpp"]).returncode == 0
needs_cpp = pytest.mark.skipif(
    not (HEADERS and HAS_VIPS and shutil.which("g++")),
    reason="needs g++, libvips, and GenAI's headers in OPENVINO_GENAI_INCLUDE",
)


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch):
    """Read naively, it is black all over and lies on its side."""
    monkeypatch.chdir(tmp_path)
    image = Image.new("RGBA", (112, 56), (0, 0, 0, 0))
    ImageDraw.Draw(image).rectangle((0, 0, 40, 30), "black")
    exif = Image.Exif()
    exif[0x0112] = 6
    image.save("photo.jpg", "PNG", exif=exif)


def execute(family, code):
    """The answer of a printed program, and whether it says on stderr that the answer was cut."""
    answer = python(toolchain_of(family), "-c", f"import sys; sys.stderr = open('stderr', 'w')\n{code}")
    return answer.strip(), "was cut" in Path("stderr").read_text()


def run(folder, *options):
    """The same of `run`."""
    question = ["--image", "photo.jpg", "--prompt", "What is in the image?"]
    reply = json.loads(invoke("run", folder, *question, "--format", "json", *options).stdout)
    return reply["answer"], not reply["finished"]


@pytest.mark.parametrize(
    ("family", "runtime"),
    [(QWEN, "genai"), ("llava", "optimum"), pytest.param("idefics3", "optimum", marks=pytest.mark.slow)],
)
def test_python(store, copy_of, family, runtime):
    folder = copy_of(store.build(family), 'it\'s "odd" {{ é }}')

    answer, is_cut = execute(family, invoke("usage", folder, "--runtime", runtime).stdout)

    assert (answer, is_cut) == run(folder, "--runtime", runtime)
    assert is_cut


@pytest.mark.parametrize("runtime", ["genai", pytest.param("optimum", marks=pytest.mark.slow)])
def test_an_answer_that_ends_is_not_said_to_be_cut(store, copy_of, runtime):
    folder = copy_of(store.export("llava"))
    damage.setting("generation_config.json", eos_token_id=list(range(512)))(folder, store)

    _, is_cut = execute("llava", invoke("usage", folder, "--runtime", runtime).stdout)

    assert not is_cut


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs Linux")
def test_on_one_core_a_program_loads_so_that_errors_are_kept(store):
    one_core = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
    failing = """
vectors = [openvino.opset13.parameter([-1]) for _ in range(2)]
adding = openvino.Core().compile_model(openvino.Model([openvino.opset13.add(*vectors)], vectors), device, properties)
try:
    adding([np.zeros(2, np.float32), np.zeros(3, np.float32)])
except RuntimeError:
    print("The error is kept.")
"""

    output, _ = execute("llava", one_core + invoke("usage", store.export("llava")).stdout + failing)

    assert output.endswith("The error is kept.")


@pytest.mark.slow
@pytest.mark.parametrize("family", ["idefics3", "llava", "gemma3"])
def test_static_graphs(store, family):
    folder = store.static(family)
    exact = f"core.set_property('CPU', {EXACT})\n\ndef load"
    Image.new("RGB", (112, 112), "red").save("photo.jpg")  # plain, since `run` scales with code of its own

    code = invoke("usage", folder, "--static").stdout

    assert execute(family, code.replace("def load", exact)) == run(folder, "--static")
    assert "'NPUW_FOLD': 'YES'" in invoke("usage", folder, "--static", "--device", "npu").stdout


def test_what_has_no_program_is_refused(store):
    assert "Not every submodel" in invoke("usage", store.export("llava"), "--static").stderr
    assert "--runtime genai --device npu" in invoke("usage", store.export(QWEN), "--static").stderr
    assert "is for OpenVINO GenAI" in invoke("usage", store.build("idefics3"), "--language", "cpp").stderr


@pytest.mark.parametrize("reason", ["stop", "length"])
def test_the_request_for_ovms_holds_the_image_as_it_looks(store, reason):
    folder = "it's mine"
    assert invoke("fix", store.export("llava"), "-o", folder, "--runtime", "ovms").exit_code == 0
    requests = []

    class Chat(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append((self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"])))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(
                json.dumps({"choices": [{"message": {"content": "A square."}, "finish_reason": reason}]}).encode()
            )

    printed = invoke("usage", folder, "--runtime", "ovms").stdout
    code = invoke("usage", folder, "--runtime", "ovms", "--language", "python").stdout
    with http.server.HTTPServer(("127.0.0.1", 0), Chat) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        answer = execute("llava", code.replace("127.0.0.1:8000", f"127.0.0.1:{server.server_port}"))

    ((path, body),) = requests
    sent = Image.open(io.BytesIO(base64.b64decode(body["messages"][0]["content"][0]["image_url"]["url"].split(",")[1])))
    command = shlex.split(printed.splitlines()[0])
    assert (answer, path, printed.endswith(code)) == (("A square.", reason == "length"), "/v3/chat/completions", True)
    assert body["model"] == command[command.index("--model_name") + 1] == "it's mine"
    assert (sent.size, sent.getpixel((0, 111)), sent.getpixel((55, 0))) == ((56, 112), (255, 255, 255), (0, 0, 0))
    assert sent.tobytes() == open_image(Path("photo.jpg")).tobytes()


def compile_cpp(code):
    core, genai = (Path(package.__file__).parent for package in (openvino, openvino_genai))
    libraries = [next(core.glob("libs/libopenvino.so*")), next(genai.glob("libopenvino_genai.so*"))]
    includes = [f"-I{path}" for path in (HEADERS, core / "include")]
    paths = [f"-Wl,-rpath,{library.parent}" for library in libraries]
    vips = subprocess.check_output(["pkg-config", "--cflags", "--libs", "vips-cpp"], text=True).split()
    Path("ask.cpp").write_text(code)
    subprocess.run(["g++", "-std=c++17", "ask.cpp", *includes, *libraries, *paths, *vips, "-o", "ask"], check=True)


@pytest.mark.slow
@needs_cpp
def test_cpp(store, copy_of):
    folder = copy_of(store.build(QWEN), 'it\'s "odd" é??')
    libraries = Path(openvino.__file__).parents[1] / "openvino_tokenizers" / "lib"
    environment = os.environ | {"OPENVINO_TOKENIZERS_PATH_GENAI": str(libraries / "libopenvino_tokenizers.so")}
    for device in ("npu", "cpu"):
        compile_cpp(invoke("usage", folder, "--language", "cpp", "--device", device).stdout)

    done = subprocess.run(["./ask"], env=environment, capture_output=True, text=True, check=True)

    assert (done.stdout.strip(), "was cut" in done.stderr) == run(folder)
    Path("schema.json").write_text(json.dumps({"enum": ['"yes" é', '"no" é']}))
    compile_cpp(invoke("usage", folder, "--language", "cpp", "--json-schema", "schema.json").stdout)
    assert json.loads(subprocess.check_output(["./ask"], env=environment)) in ('"yes" é', '"no" é')


@pytest.mark.slow
@needs_cpp
def test_cpp_opens_images_as_run_does(store):
    code = invoke("usage", store.export("llava"), "--language", "cpp").stdout
    dump = "std::cout.write(static_cast<char*>(image.data()), image.get_byte_size()); return 0;"
    compile_cpp(code.replace('open_image("photo.jpg");', f"open_image(arguments[1]); {dump}"))

    for name, (stored, options, _) in SAVED.items():
        stored.save(name, **options)
        done = subprocess.run(["./ask", name], capture_output=True)
        if stored.mode in ("F", "I"):
            assert b"Save it as an 8-bit PNG" in done.stderr, name
        else:
            expected = np.asarray(open_image(Path(name)), int).ravel()
            assert np.abs(np.frombuffer(done.stdout, np.uint8) - expected).mean() < 2, name
    for name in ("scan.tif", "scan.gif", "scan.png", "scan.webp"):
        SHAPE.save(name, **second_frame())
        assert b"several pages or frames" in subprocess.run(["./ask", name], capture_output=True).stderr, name


@pytest.mark.slow
@pytest.mark.parametrize("family", [QWEN, "smolvlm"])
def test_the_install_line_is_all_that_a_clean_environment_needs(store, family):
    folder = store.build(family)
    code = invoke("usage", folder).stdout
    uv = [sys.executable, "-m", "uv", "--quiet"]

    subprocess.run([*uv, "venv", "clean"], check=True)
    subprocess.run([*uv, *shlex.split(code.splitlines()[0].removeprefix("# ")), "--python", "clean"], check=True)
    answer = subprocess.check_output(
        [shutil.which("python", path="clean/Scripts" if os.name == "nt" else "clean/bin"), "-I", "-c", code], text=True
    )

    assert answer.strip() == run(folder)[0]
