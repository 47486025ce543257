import json

from akg.backends.signature import read_signature, write_signature
from akg.dsl.check import kernels_of, load_text, specialise

SOURCE = """
op f(x: f32[2 * H, W], inout at: i64[H]) -> (y: f32[(H * W - 3) // 2 + W % H, max(H, 4)]) {
  require W >= 3 and (H % 2 == 0 or sqrt(H) < W * 0.5), "too narrow"
  y = x[at[0], 0]
  at = 0
}
"""


def test_an_interface_survives_json():
    [kernel] = kernels_of(load_text(SOURCE))
    interface = specialise(kernel.operator, kernel.arguments).interface
    assert interface.sites and interface.requirements
    stored = json.loads(json.dumps(write_signature(interface), allow_nan=False))
    assert stored["parameters"][0] == {"name": "x", "role": "in", "type": "f32", "shape": [["mul", 2, "H"], "W"]}
    assert read_signature(stored) == interface
