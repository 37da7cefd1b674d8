"""Launching on NumPy's arrays, and all that is refused."""

from pathlib import Path

import kern
import ml_dtypes
import numpy as np
import pytest


def f32(*values):
    return np.array(values, np.float32)


def test_a_mut_array_changes_in_place(m):
    y = f32(10, 20)
    assert m.saxpy(2, f32(1, 2), y) is None
    m.saxpy(y=y, x=f32(1, 1), a=np.float64(0.5), workers=1)
    assert y.tolist() == [12.5, 24.5]


def test_outputs_are_returned_filled_and_reused(m):
    total, gaps = m.tally(np.array([1, 4, 9], np.int32))
    assert (total.dtype, total.tolist(), gaps.dtype, gaps.tolist()) == (np.int64, [14], np.int32, [3, 5])
    again, _ = m.tally(np.array([2], np.int32), total=total)
    assert again is total and total.tolist() == [2]


@pytest.mark.parametrize(
    "dtype", ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", ml_dtypes.bfloat16]
)
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_arrays_choose_the_instance(m, dtype, shape):
    x = np.full(shape, 3, dtype)
    y = m.twice(x)
    assert (y.dtype, y.shape) == (x.dtype, shape) and (y == 6).all()


def test_overloads_are_chosen_by_position_and_by_name(m):
    assert [m.mark(f32(1))[0], m.mark(np.zeros(1, np.int32))[0], m.mark(counts=np.zeros(1, np.int32))[0]] == [1, 2, 2]


def test_values_defaults_and_keywords(m):
    assert m.ramp(3).tolist() == [0, 1, 2]
    assert m.ramp(np.int64(2), lambda_=0.5).tolist() == m.ramp(2, **{"lambda": 0.5}).tolist() == [0, 0.5]
    points = np.zeros((2, 3), np.float32)
    m.shift(points, (1, 2.5, 3))
    m.shift(points, f32(1, 1, 1), backwards=np.True_)
    assert points.tolist() == [[0, 1.5, 2]] * 2


def test_any_layout_is_copied_in_and_back(m):
    grid = np.arange(12, dtype=np.float32).reshape(3, 4)
    assert (m.transpose(grid.T) == grid).all()
    m.saxpy(10, grid[::-1, 0], grid[:, 1])
    assert grid.tolist() == [[0, 81, 2, 3], [4, 45, 6, 7], [8, 9, 10, 11]]
    record = np.array([(1, 2.0), (3, 4.0)], "u1,f4")
    for awkward in (f32(2, 4).astype(">f4"), record["f1"], np.frombuffer(f32(2, 4).tobytes(), np.float32)):
        assert m.twice(awkward).tolist() == [4, 8]
    misaligned = np.frombuffer(bytearray(9), np.float32, offset=1)
    m.saxpy(3, f32(1, 2), misaligned)
    assert misaligned.tolist() == [3, 6]
    assert m.twice(np.broadcast_to(f32(1), (3,))).tolist() == [2, 2, 2]


@pytest.mark.parametrize("field", ["<f4", ">f4"])
def test_fields_of_packed_records_are_written_back(m, field):
    records = np.array([(7, 1, 2), (8, 3, 4)], f"u1,{field},{field}")
    m.saxpy(10, records["f1"], records["f2"])
    m.twice(records["f2"], y=records["f1"])
    assert records.tolist() == [(7, 24, 12), (8, 68, 34)]


def test_a_masked_array_that_hides_nothing_is_an_array(m):
    assert m.twice(np.ma.array([1.0, 2.0], mask=[False, False])).tolist() == [2, 4]


def test_any_object_with_dlpack_is_an_array(m):
    class Plain:
        def __init__(self, array):
            self.array = array

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return (1, 0)

    y = f32(1, 2)
    m.saxpy(1, Plain(f32(1, 1)), Plain(y))
    assert m.twice(Plain(y)).tolist() == [4, 6]


def read_only(array):
    array.flags.writeable = False
    return array


def holds_itself():
    items = []
    items.append(items)
    return items


SHARED = np.ones(8, np.float32)
REFUSED = [
    (lambda m: m.saxpy(2, np.ones(2), f32(1, 2)), "`x` must be `f32[n]`, but got an array of `f64`"),
    (lambda m: m.saxpy(2, f32(1), f32(1, 2)), "`y` must be `mut f32[n]`, but got the shape [2]"),
    (lambda m: m.saxpy(2, f32(1)), "`y` must be `mut f32[n]`, but it was not given"),
    (lambda m: m.saxpy(2, None, f32(1)), "`x` must be `f32[n]`, but it was not given"),
    (lambda m: m.saxpy(2, [1.0], f32(1)), "`x` must be an array"),
    (lambda m: m.twice([1.0]), "`x` must be an array"),
    (lambda m: m.twice(np.ones(2, complex)), "`x` cannot be passed"),
    (lambda m: m.twice(np.array(["a"])), "`x` cannot be passed"),
    (lambda m: m.twice(np.ones(2, bool)), "bool"),
    (lambda m: m.saxpy("2", f32(1), f32(1)), "`a` must be `f32`, but got a `str`"),
    (lambda m: m.saxpy(f32(1, 2), f32(1), f32(1)), "`a` must be `f32`, but got the shape [2]"),
    (lambda m: m.saxpy(1e39, f32(1), f32(1)), "`a` must be `f32`, but got 1e39, which does not fit"),
    (lambda m: m.saxpy(holds_itself(), f32(1), f32(1)), "`a` must be `f32`"),
    (lambda m: m.saxpy(2, f32(1), read_only(f32(1))), "`y` must be `mut f32[n]`, but got a read-only array"),
    (lambda m: m.saxpy(2, f32(1), read_only(f32(1).astype(">f4"))), "but got a read-only array"),
    (lambda m: m.saxpy(2, SHARED, SHARED.view(">f4")), "may not overlap `x`"),
    (lambda m: m.twice(np.ma.array([1.0, 1e20], mask=[False, True])), "`x` cannot be passed: it has masked"),
    (lambda m: m.saxpy(np.ma.masked, f32(1), f32(1)), "`a` must be `f32`"),
    (lambda m: m.saxpy(2, SHARED[:4], SHARED[3:7]), "`y` is writable, so it may not overlap `x`"),
    (lambda m: m.saxpy(2, SHARED[:4], SHARED[::2]), "`y` is writable, so it may not overlap `x`"),
    (lambda m: m.saxpy(2, f32(1, 2), np.lib.stride_tricks.as_strided(SHARED, (2,), (0,))), "`y` is writable, so its"),
    (lambda m: m.ramp(2**31), "`n` must be `i32`, but got 2147483648, which does not fit"),
    (lambda m: m.ramp(2**200), "`n` must be `i32`, but got an integer of more"),
    (lambda m: m.ramp(2.0), "`n` must be `i32`, but got the float 2.0"),
    (lambda m: m.ramp(True), "`n` must be `i32`, but got a `bool`"),
    (lambda m: m.ramp(-1), "is negative"),
    (lambda m: m.shift(np.ones((1, 3), np.float32), [1, [2], 3]), "`by` must be `[f32; 3]`"),
    (lambda m: m.twice(f32(1), f32(1)), "an output goes by name, as `y=`"),
    (lambda m: m.ramp(1, n=1), "`n` twice"),
    (lambda m: m.ramp(1, lambd=1), "did you mean `lambda_`?"),
    (lambda m: m.ramp(1, backend="tpu"), "there is no back end `tpu`"),
    (lambda m: m.ramp(1, schedule=1), "`schedule` is not an option of `cpu`"),
    (lambda m: m.twice(f32(1), stream=0), "`stream` is not an option of `cpu`"),
    (lambda m: m.ramp(1, stream=1 << 60), "`stream` must be the handle"),
    (lambda m: m.ramp(1, workers=-1), "`workers` must be a whole number"),
    (lambda m: m.mark(np.ones(1)), "mark"),
]


@pytest.mark.parametrize(("call", "words"), REFUSED, ids=[words for _, words in REFUSED])
def test_a_bad_argument_is_named_before_anything_runs(m, call, words):
    with pytest.raises(kern.LaunchError) as raised:
        call(m)
    assert words in str(raised.value)
    assert (SHARED == 1).all()


def test_host_arrays_do_not_run_on_a_gpu(m):
    with pytest.raises((kern.LaunchError, kern.Unavailable), match="`x` is on the host|`cuda` is unavailable"):
        m.twice(f32(1), backend="cuda")


def test_a_fault_names_its_line_index_and_length(m):
    with pytest.raises(kern.Fault, match=r"(?s)\b7\b.*\b2\b.*x\[at\[i\]\]") as raised:
        m.gather(f32(1, 2), np.array([1, 7]))
    fault = raised.value
    assert (fault.kind, fault.kernel) == ("fault", "gather")
    assert "x[at[i]]" in Path(fault.file).read_text().splitlines()[fault.line - 1]
    assert m.gather(f32(1, 2), np.array([1, 0])).tolist() == [2, 1]


def test_the_sanitizer_is_a_back_end(m):
    with pytest.raises(kern.Fault) as raised:
        m.racy(backend="sanitize", schedule=3)
    assert raised.value.kind == "race"
    assert m.twice(f32(1), backend="sanitize").tolist() == [2]


def test_print_goes_to_pythons_stdout(m, capsys):
    m.greet(2)
    assert sorted(capsys.readouterr().out.splitlines()) == ["hello 0 of 2, 0.0", "hello 1 of 2, 0.2"]
