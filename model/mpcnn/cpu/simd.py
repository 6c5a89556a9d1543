"""Short vectors for numba kernels, which LLVM maps onto whatever registers the CPU has.

numba vectorises only innermost loops. Pooling wants the opposite: a loop over a sentence's tokens, with the running
winners of `LANES` dimensions held in registers. `Lanes` is such a group of floats. It has `+ - * /`, with floats
or other lanes, and the functions below. Loads and stores stop at the end of their row, so they suit any size.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_jitable, register_model

_NAMED_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = get_host_cpu_features() if _NAMED_FEATURES is None else _NAMED_FEATURES  # as numba chooses
# Two of the CPU's vectors. A tile then has ten sums under way, which two multiply-add units need to stay busy.
LANES = 32 if "+avx512f" in CPU_FEATURES.split(",") else 16
_LINE = 16  # floats in a cache line
Lanes = Any

intrinsic: Any = extending.intrinsic  # its stubs count the typing context among a caller's arguments
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes{count}")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.count))


def _splat(builder: Any, scalar: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, count)(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, count)([0] * count))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _lanewise(emit: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    """The signature and code of an operation on lanes, among which a number stands for lanes full of it."""
    result = next(kind for kind in kinds if isinstance(kind, _LanesType))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [
            value
            if kind == result
            else _splat(builder, context.cast(builder, value, kind, types.float32), result.count)
            for value, kind in zip(values, kinds, strict=True)
        ]
        return emit(builder, *vectors)

    return result(*kinds), generate


def _define_arithmetic(instruction: str, *operators: Any) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" allows fused multiply-adds, and nothing that would reorder a sum or hide a NaN.
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]), (a, b))

    def implementation(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if _LanesType in (type(a), type(b)) else None

    for each in operators:
        overload(each, strict=False)(implementation)


_define_arithmetic("fadd", operator.add, operator.iadd)
_define_arithmetic("fsub", operator.sub, operator.isub)
_define_arithmetic("fmul", operator.mul, operator.imul)
_define_arithmetic("fdiv", operator.truediv)


def _unary(name: str) -> Any:
    @intrinsic
    def apply(_: Any, x: Any) -> Any:
        return _lanewise(lambda builder, v: _call(builder, f"llvm.{name}.v{x.count}f32", v.type, v), (x,))

    return apply


sqrt, magnitude = _unary("sqrt"), _unary("fabs")


@intrinsic
def if_greater(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a > b else otherwise`, lane by lane."""
    return _lanewise(
        lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered(">", a, b), x, y), (a, b, then, otherwise)
    )


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """The larger, lane by lane. A NaN wins, so that a training that has diverged shows it."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        larger = builder.select(builder.fcmp_ordered(">", x, y), x, y)
        return builder.select(builder.fcmp_unordered("uno", x, x), x, larger)

    return _lanewise(emit, (a, b))


@intrinsic(prefer_literal=True)
def full(_: Any, number: Any, count: Any) -> Any:
    """`count` lanes, a constant, that all hold `number`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _splat(builder, context.cast(builder, values[0], number, types.float32), count.literal_value)

    return _LanesType(count.literal_value)(number, count), generate


@intrinsic
def total(_: Any, x: Any) -> Any:
    """The sum of the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _call(builder, f"llvm.vector.reduce.fadd.v{x.count}f32", _FLOAT, _FLOAT(-0.0), values[0])
        result.fastmath.add("reassoc")
        return result

    return types.float32(x), generate


def _access(context: Any, builder: Any, kind: Any, row: Any, at: Any, count: int) -> tuple[Any, Any, Any]:
    """The address of `row[at]`, whether `count` floats remain from there, and which of them do."""
    array = context.make_array(kind)(context, builder, row)
    remaining = builder.sub(builder.extract_value(array.shape, 0), at)
    lanes = ir.VectorType(_INT, count)(list(range(count)))
    mask = builder.icmp_signed("<", lanes, _splat(builder, builder.trunc(remaining, _INT), count))
    address = builder.bitcast(builder.gep(array.data, [at]), ir.VectorType(_FLOAT, count).as_pointer())
    return address, builder.icmp_signed(">=", remaining, remaining.type(count)), mask


@intrinsic(prefer_literal=True)
def load_wide(_: Any, row: Any, at: Any, count: Any) -> Any:
    """`row[at : at + count]`, with zeros past the row's end. The row's floats must be adjacent."""
    size = count.literal_value

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address, whole, mask = _access(context, builder, row, values[0], values[1], size)
        vector = ir.VectorType(_FLOAT, size)
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(whole, likely=True) as (inside, at_end):
            with inside:
                builder.store(builder.load(address, align=4, typ=vector), result)
            with at_end:
                masked = _call(builder, f"llvm.masked.load.v{size}f32.p0", vector, address, _INT(4), mask, vector(None))
                builder.store(masked, result)
        return builder.load(result)

    return _LanesType(size)(row, types.intp, count), generate


@intrinsic
def store(_: Any, row: Any, at: Any, x: Any) -> Any:
    """`row[at:] = x`, as far as both reach."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address, whole, mask = _access(context, builder, row, values[0], values[1], x.count)
        with builder.if_else(whole, likely=True) as (inside, at_end):
            with inside:
                builder.store(values[2], address, align=4)
            with at_end:
                _call(builder, f"llvm.masked.store.v{x.count}f32.p0", ir.VoidType(), values[2], address, _INT(4), mask)

    return types.void(row, types.intp, x), generate


def _cell(context: Any, builder: Any, kind: Any, matrix: Any, row: Any, column: Any) -> Any:
    array = context.make_array(kind)(context, builder, matrix)
    return cgutils.get_item_pointer(context, builder, kind, array, [row, column], wraparound=False)


@intrinsic(prefer_literal=True)
def peek(_: Any, matrix: Any, row: Any, column: Any, count: Any) -> Any:
    """`matrix[row, column : column + count]`, unchecked: for innermost loops, over rows that were padded to fit."""
    vector = ir.VectorType(_FLOAT, count.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_cell(context, builder, matrix, *values[:3]), vector.as_pointer())
        return builder.load(address, align=4, typ=vector)

    return _LanesType(count.literal_value)(matrix, types.intp, types.intp, count), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Start to bring `LANES` floats from `matrix[row, column]` into the cache. A place outside it does no harm."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = builder.bitcast(_cell(context, builder, matrix, *values), _FLOAT.as_pointer())
        for ahead in range(0, LANES, _LINE):
            line = builder.gep(address, [_INT(ahead)])
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(2), _INT(1))

    return types.void(matrix, types.intp, types.intp), generate


# Decorates a helper of kernels.
inline = register_jitable(forceinline=True, no_cfunc_wrapper=True, _nrt=False, error_model="numpy")


@inline
def load(row: Any, at: int) -> Lanes:
    return load_wide(row, at, LANES)


@inline
def add(row: Any, at: int, x: Lanes) -> None:
    store(row, at, load(row, at) + x)


@inline
def tanh(x: Lanes) -> Lanes:
    """A minimax rational fit on [-9, 9], within 5e-7 of tanh everywhere."""
    x = if_greater(x, 9.0, 9.0, x)
    x = if_greater(-9.0, x, -9.0, x)
    z = x * x
    above = (((1.341963220e-08 * z + 2.066112695e-05) * z + 3.498987881e-03) * z + 1.338397338e-01) * z + 1.0
    below = (((7.804652128e-07 * z + 3.291024939e-04) * z + 2.589017524e-02) * z + 4.671729486e-01) * z + 1.0
    return x * above / below
