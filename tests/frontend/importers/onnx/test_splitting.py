"""Shapes and paths that come from data, random numbers, and the operators that ONNX's own tests leave thin."""

import numpy as np
import pytest
import torch
from onnx_cases import parsed

import akg

RNG = np.random.default_rng(0)


def loaded(text, opset=18, target="reference", **weights):
    return akg.from_onnx(parsed(f"net {text}", opset, **weights), target=target)


@pytest.mark.parametrize("target", ["reference", "cpu"])
def test_both_sides_of_a_split_serve_every_size(target, translations):
    text = """(float[n] x) => (float[m] y) {
      kept = Greater(x, zero) at = NonZero(kept) rows = Transpose(at) picked = GatherND(x, rows) y = Mul(picked, picked)
    }"""
    model = loaded(text, target=target, zero=np.float32(0))
    for x in map(np.float32, ([1, -2, 3], [4, 5, -1, 6, 7], [2, 2, 2])):
        np.testing.assert_array_equal(model(x), x[x > 0] ** 2)
    assert len(translations) == 2
    assert [model(np.float32(x)).tolist() for x in ([-1, -1], [-1, 3], [])] == [[], [9], []]


def test_a_loop_ends_when_its_data_says_so_and_compiles_its_body_once(translations):
    text = """(float[2] x, float limit) => (float[2] y, float[n] totals) {
      y, totals = Loop("", yes, x) <body = step (int64 i, bool go, float[2] v) => (bool more, float[2] w, float total) {
        w = Add(v, v) total = ReduceSum<keepdims = 0>(w) more = Less(total, limit)
      }>
    }"""
    model = loaded(text, yes=True)
    assert [each.tolist() for each in model(np.float32([1, 2]), np.float32(20))] == [[8, 16], [6, 12, 24]]
    count = len(translations)
    assert model(np.float32([1, 0]), np.float32(1000))[1].tolist() == [2**n for n in range(1, 11)]
    assert len(translations) == count


def test_the_branches_of_an_if_may_differ_in_shape():
    text = """(float[3] x) => (float[n] y) {
      top = ReduceMax<keepdims = 0>(x) is_large = Greater(top, one)
      z = If(is_large) <then_branch = a () => (float[6] r) { r = Concat<axis = 0>(x, x) },
                        else_branch = b () => (float[3] s) { s = Identity(x) }>
      y = Neg(z)
    }"""
    model = loaded(text, one=np.float32(1))
    assert [model(np.float32([0, 1, n])).tolist() for n in (2, 1)] == [[0, -1, -2] * 2, [0, -1, -1]]


def test_a_long_scan_runs_backwards_too():
    text = """(float[n] x) => (float last, float[n] y) {
      last, y = Scan(zero, x) <num_scan_inputs = 1, scan_input_directions = [1],
        body = step (float sum, float item) => (float new, float out) { new = Add(sum, item) out = Identity(new) }>
    }"""
    last, y = loaded(text, zero=np.float32(0))(x := np.arange(30, dtype=np.float32))
    assert (last, y.tolist()) == (x.sum(), x[::-1].cumsum().tolist())


def test_random_numbers_differ_between_nodes_and_calls_and_repeat_with_a_seed():
    text = """(float[n] p, float[1, 3] logits)
        => (float[n] a, float[n] b, float[4000] c, float[n] d, int32[1, 4000] e) {
      a = RandomUniformLike<low = 2.0, high = 4.0>(p) b = RandomUniformLike<low = 2.0, high = 4.0>(p)
      c = RandomNormal<shape = [4000], mean = 1.0, scale = 0.5, seed = 7.0>() d = Bernoulli(p)
      e = Multinomial<sample_size = 4000>(logits)
    }"""
    inputs = np.full(4000, 0.2, np.float32), np.log(np.float32([[1, 3, 6]]))
    (a, b, c, d, e), later, anew = (model := loaded(text))(*inputs), model(*inputs), loaded(text)(*inputs)
    figures = [a.mean(), a.min(), a.max(), c.mean(), c.std(), d.mean(), *np.bincount(e[0]) / 4000]
    assert figures == pytest.approx([3, 2, 4, 1, 0.5, 0.2, 0.1, 0.3, 0.6], abs=0.06)
    assert not any(np.array_equal(*pair) for pair in [(a, b), (a, later[0]), (a, anew[0]), (c, later[2])])
    np.testing.assert_array_equal(c, anew[2])


def test_long_fourier_transforms_match_numpy():
    text = """(float[1, 700, 1] x, float[1, 600, 2, 2] z) => (float[1, a, b, 2] frames, float[1, 520, 2, 2] back) {
      frames = STFT(x, step, window) back = DFT<inverse = 1, axis = 1>(z, length)
    }"""
    x, z, window = (RNG.standard_normal(shape, np.float32) for shape in [(1, 700, 1), (1, 600, 2, 2), 512])
    frames, back = loaded(text, step=100, window=window, length=520)(x, z)
    wanted = np.fft.rfft([x[0, start : start + 512, 0] * window for start in (0, 100)])
    np.testing.assert_allclose(frames[0] @ [1, 1j], wanted, atol=1e-4)
    np.testing.assert_allclose(back @ [1, 1j], np.fft.ifft(z @ [1, 1j], 520, 1), atol=1e-6)


def test_a_bidirectional_lstm_takes_sequences_of_different_lengths():
    layer, x, lengths = torch.nn.LSTM(3, 4, bidirectional=True), torch.randn(5, 2, 3), [5, 3]
    packed, (h, _) = layer(torch.nn.utils.rnn.pack_padded_sequence(x, lengths))

    def stacked(name):
        parts = [getattr(layer, f"{name}_l0{side}").detach().unflatten(0, (4, 4)) for side in ("", "_reverse")]
        return torch.stack(parts)[:, [0, 3, 1, 2]].flatten(1, 2).numpy()

    text = """(float[l, 2, 3] x, int32[2] lengths) => (float[l, 2, 2, 4] y, float[2, 2, 4] h) {
      y, h = LSTM<direction = "bidirectional", hidden_size = 4>(x, w, r, b, lengths)
    }"""
    biases = np.concatenate([stacked("bias_ih"), stacked("bias_hh")], 1)
    y, last = loaded(text, w=stacked("weight_ih"), r=stacked("weight_hh"), b=biases)(x.numpy(), np.int32(lengths))
    wanted = torch.nn.utils.rnn.pad_packed_sequence(packed)[0].unflatten(2, (2, 4)).transpose(1, 2)
    torch.testing.assert_close((torch.tensor(y), torch.tensor(last)), (wanted, h))
